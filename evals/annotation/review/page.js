// Paging, the keyboard, and keeping one's place. Only twenty pairs are ever in the document.

const PAGE_SIZE = 20;
const VIEW = `a3e:view:${location.pathname}`;
const state = { blind: !byId("summary"), matches: [], cursor: 0, first: null, scrolledTo: 0, undo: [] };
const marks = () => (state.blind ? audit : corrections);
const cards = () => [...byId("cards").children];
const currentPair = () => state.matches[state.cursor];
const currentCard = () => cards()[state.cursor - state.first];
const covered = () => (getComputedStyle(byId("toolbar")).position === "sticky" ? byId("toolbar").offsetHeight : 0);

// Lists the pairs anew, and goes to the one with this key, or else to the first that is left to do.
function relist(key) {
  const matches = state.blind ? data.audited.map((at) => data.pairs[at]) : matching();
  const kept = matches.findIndex((pair) => pair.key === key);
  Object.assign(state, { matches, first: null });
  moveTo(kept < 0 && state.blind ? matches.findIndex((pair) => !audit.has(pair.key)) : kept);
}

function moveTo(position, block) {
  state.cursor = Math.max(0, Math.min(position, state.matches.length - 1));
  const first = state.cursor - (state.cursor % PAGE_SIZE);
  if (first !== state.first) {
    state.first = first;
    const pairs = state.matches.slice(first, first + PAGE_SIZE);
    const shown = pairs.map((pair, at) => (state.blind ? blindCard(pair, first + at + 1) : fullCard(pair, annotator())));
    byId("cards").replaceChildren(...shown);
    shown.forEach(drawLinks);
  }
  refresh();
  if (block) bringIntoView(currentCard(), block);
  state.scrolledTo = scrollY;
  saveView();
}

function bringIntoView(target, block) {
  byId("cards").style.setProperty("--covered", `${covered()}px`);
  target?.scrollIntoView({ block });
}

function refresh() {
  const { first, matches } = state;
  cards().forEach((shown, at) => {
    shown.classList.toggle("current", first + at === state.cursor);
    const given = marks().get(matches[first + at].key);
    for (const button of shown.querySelectorAll("button")) button.ariaPressed = button.value === given;
  });
  const [from, to, total] = [first + 1, first + cards().length, matches.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = matches.length ? `${from}–${to} of ${total}` : "No pair matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = byId("more").hidden = first + PAGE_SIZE >= matches.length;
  byId("undo").disabled = !state.undo.length;
  byId("download").textContent = `Download ${marks().name} (${marks().size})`;
  byId("download").disabled = !marks().size;
  byId("precision")?.tBodies[0].replaceChildren(...(byId("reveal").open ? precisionRows() : []));
}

// How much of an element is on the screen, as a share of what could be.
function shareOnScreen(shown) {
  const { top, bottom, height } = shown.getBoundingClientRect();
  const seen = Math.min(bottom, innerHeight) - Math.max(top, covered());
  return Math.max(0, seen) / Math.min(height, innerHeight - covered());
}

// A pair's stories count for more than the evidence under them.
function inView(shown) {
  return shown ? Math.max(shareOnScreen(shown.querySelector(".stories")), 0.4 * shareOnScreen(shown)) : 0;
}

// Once the current pair is scrolled away, the one that is most in view takes its place.
function followScroll() {
  if (scrollY === state.scrolledTo) return;
  const shares = cards().map(inView);
  const best = Math.max(0, ...shares);
  const isKept = best === 0 || inView(currentCard()) > Math.min(best - 0.01, 0.7);
  moveTo(isKept ? state.cursor : state.first + shares.findIndex((share) => share > best - 0.01));
}

// Takes marks as `readDownload` gives them, all undone by one step.
function change(target, changes) {
  const before = changes.map(({ key, row }) => ({ key, row, label: target.get(key) })).reverse();
  state.undo.push({ target, before, blind: state.blind, key: currentPair()?.key });
  for (const { key, label, row } of changes) target.mark(key, label, row);
}

function undo() {
  if (!state.undo.length) return;
  const { target, before, blind, key } = state.undo.pop();
  for (const mark of before) target.mark(mark.key, mark.label, mark.row);
  if (blind !== state.blind) setMode(blind, key);
  else if (!state.matches.some((pair) => pair.key === key)) relist(key);
  moveTo(state.matches.findIndex((pair) => pair.key === key), "nearest");
}

// A pair that is not in view is brought there first, and never labelled unseen.
function labelByKey(label) {
  const isSeen = inView(currentCard()) > 0.25;
  if (isSeen) change(marks(), [{ key: currentPair().key, label }]);
  moveTo(state.cursor + (isSeen && label ? 1 : 0), "nearest");
}

const KEYS = {
  ...Object.fromEntries(data.labels.map(({ name }, at) => [at + 1, () => labelByKey(name)])),
  0: () => labelByKey(null),
  j: () => moveTo(state.cursor + 1, "nearest"),
  k: () => moveTo(state.cursor - 1, "nearest"),
  u: undo,
  "/": () => state.blind || byId("search").select(),
};

function onKey(event) {
  if (event.target.matches("[type=search]")) {
    if (event.key !== "Enter") return;
    event.target.blur();
    return moveTo(state.cursor, "nearest");
  }
  const isCommand = event.ctrlKey || event.metaKey;
  const action = isCommand ? event.key === "z" && undo : !event.altKey && KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  followScroll();
  action();
}

function onCardClick(event) {
  const at = cards().indexOf(event.target.closest(".card"));
  if (at < 0) return;
  state.cursor = state.first + at;
  const button = event.target.closest("button");
  if (button) change(marks(), [{ key: currentPair().key, label: button.ariaPressed === "true" ? null : button.value }]);
  moveTo(state.cursor);
}

// Another annotator is shown on the same pair. Any other change starts a new list at its top.
function onFilter({ target }) {
  const isSamePair = target.id === "annotator";
  relist(isSamePair ? currentPair()?.key : undefined);
  if (isSamePair || byId("cards").getBoundingClientRect().top < covered()) {
    bringIntoView(currentCard() ?? byId("cards"), "start");
    moveTo(state.cursor);
  }
}

async function onLoadFile({ target: input }) {
  const [file] = input.files;
  try {
    const rows = await readDownload(file);
    const target = rows.some((row) => row.isAudit) || !data.annotators ? audit : corrections;
    const fitting = rows.filter(({ key }) => target.belongs(key));
    if (fitting.length) change(target, fitting);
    const others = fitting.length < rows.length ? " The others are for other pairs." : "";
    byId("loaded").textContent = `Loaded ${fitting.length} of ${rows.length} labels into the ${target.name}.${others}`;
  } catch (error) {
    byId("loaded").textContent = `Nothing was loaded from ${file.name}: ${error.message}`;
  }
  input.value = "";
  relist(currentPair()?.key);
}

function setMode(blind, key) {
  state.blind = blind;
  document.body.classList.toggle("blind", blind);
  relist(key);
}

function saveView() {
  const view = { blind: state.blind, filters: readFilters(), key: currentPair()?.key, isSeen: inView(currentCard()) > 0 };
  withStorage(() => sessionStorage.setItem(VIEW, JSON.stringify(view)));
}

function restoreView() {
  const view = withStorage(() => JSON.parse(sessionStorage.getItem(VIEW))) ?? {};
  history.scrollRestoration = "manual";
  setFilters(view.filters);
  setMode(state.blind || Boolean(view.blind && byId("mode")), view.key);
  if (view.isSeen) moveTo(state.cursor, "start");
}

// A control that kept the focus after a click would take the space bar, which should scroll.
function releaseFocus({ detail: clicks }) {
  if (clicks && document.activeElement.matches("button, summary, [type=checkbox]")) document.activeElement.blur();
}

addEventListener("click", releaseFocus);
addEventListener("keydown", onKey);
addEventListener("scroll", followScroll);
addEventListener("resize", () => cards().forEach(drawLinks));
addEventListener("storage", refresh);
byId("cards").addEventListener("click", onCardClick);
byId("filters")?.addEventListener("input", onFilter);
byId("previous").addEventListener("click", () => moveTo(state.first - PAGE_SIZE, "start"));
for (const id of ["next", "more"]) byId(id).addEventListener("click", () => moveTo(state.first + PAGE_SIZE, "start"));
byId("undo").addEventListener("click", undo);
byId("download").addEventListener("click", () => marks().download(state.blind ? auditFields : () => ({})));
byId("load").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", onLoadFile);
byId("mode")?.addEventListener("click", () => setMode(!state.blind));
byId("reveal")?.addEventListener("toggle", refresh);
restoreView();
