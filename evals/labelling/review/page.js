// Filters, paging and the keyboard. Only one screenful of pairs is ever in the document.

const PAGE_SIZE = 20;
const [corrections, audit] = [new Marks("corrections"), new Marks("audit")];
const state = { blind: !byId("summary"), matches: [], cursor: 0, first: null };
const marks = () => (state.blind ? audit : corrections);
const annotator = () => byId("annotator").selectedIndex;
const cards = () => [...byId("cards").children];

function searchText(pair) {
  const said = pair.answers.flatMap((answer) => [answer?.reason, ...(answer?.links ?? []).map((link) => link[3])]);
  return (pair.text ??= [pair.id, story(pair.base), story(pair.target), ...said].join("\n").toLowerCase());
}

function disagrees(pair) {
  const given = new Set(pair.answers.filter(Boolean).map((answer) => answer.label));
  return given.size > 1 || missesGold(pair, pair.answers[annotator()]);
}

function matching() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [label, chosen] = [byId("label").value, annotator()];
  const tests = [
    label && ((pair) => pair.answers[chosen]?.label === label),
    byId("disagreement").checked && disagrees,
    byId("review").checked && ((pair) => pair.answers[chosen]?.review),
    byId("corrected").checked && ((_, at) => corrections.has(at)),
    ...words.map((word) => (pair) => searchText(pair).includes(word)),
  ].filter(Boolean);
  return data.listed.filter((at) => tests.every((test) => test(data.pairs[at], at)));
}

function refilter() {
  Object.assign(state, { matches: state.blind ? data.audited : matching(), first: null });
  moveTo(0);
}

function cardAt(position) {
  const pair = data.pairs[state.matches[position]];
  // An id such as `fox-analogy` would give the label away.
  if (state.blind) return card(pair, element("header", "", element("b", "", `${position + 1}`)));
  return card(pair, heading(pair, annotator()), pair.answers[annotator()]);
}

function moveTo(position, block) {
  state.cursor = Math.max(0, Math.min(position, state.matches.length - 1));
  const first = state.cursor - (state.cursor % PAGE_SIZE);
  if (first !== state.first) {
    state.first = first;
    const shown = state.matches.slice(first, first + PAGE_SIZE).map((_, at) => cardAt(first + at));
    byId("cards").replaceChildren(...shown);
    shown.forEach(drawLinks);
  }
  refresh();
  if (block) cards()[state.cursor - first]?.scrollIntoView({ block });
}

function refresh() {
  const { first, matches } = state;
  cards().forEach((shown, at) => {
    shown.classList.toggle("current", first + at === state.cursor);
    const given = marks().get(matches[first + at]);
    for (const button of shown.querySelectorAll("button")) button.ariaPressed = button.value === given;
  });
  const [from, to, total] = [first + 1, first + cards().length, matches.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = matches.length ? `${from}–${to} of ${total}` : "No pair matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= matches.length;
  byId("download").textContent = `Download ${marks().name} (${marks().size})`;
  byId("download").disabled = !marks().size;
  byId("precision").tBodies[0].replaceChildren(...(byId("precision").hidden ? [] : precisionRows(audit)));
}

function mark(label) {
  if (state.matches.length) marks().mark(state.matches[state.cursor], label);
}

function setMode(blind) {
  state.blind = blind;
  for (const id of ["summary", "filters", "cap", "to-pairs"]) byId(id)?.toggleAttribute("hidden", blind);
  byId("audit").hidden = !blind;
  byId("mode")?.replaceChildren(blind ? "Back to the report" : "Start a blind audit");
  refilter();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("[type=search]")) {
    if (event.key === "Enter") event.target.blur();
    return;
  }
  const label = data.labels[Number(event.key) - 1]?.name;
  if (label || event.key === "0") mark(label);
  const step = label ? 1 : { j: 1, k: -1, 0: 0 }[event.key];
  if (step !== undefined) moveTo(state.cursor + step, "nearest");
  else if (event.key === "/") byId("search").focus();
  else return;
  event.preventDefault();
}

function onCardClick(event) {
  const at = cards().indexOf(event.target.closest(".card"));
  if (at < 0) return;
  state.cursor = state.first + at;
  const button = event.target.closest("button");
  if (button) mark(button.ariaPressed === "true" ? null : button.value);
  refresh();
}

// The audit carries the verdicts that it checks, so that `eval` can score it as it stands.
const auditFields = (pair) =>
  ({ audit: true, annotation: { label: pair.answers[0].label, annotator: data.annotators[0] } });

addEventListener("keydown", onKey);
addEventListener("resize", () => cards().forEach(drawLinks));
addEventListener("storage", refresh);
byId("cards").addEventListener("click", onCardClick);
byId("filters").addEventListener("input", refilter);
byId("previous").addEventListener("click", () => moveTo(state.first - PAGE_SIZE, "start"));
byId("next").addEventListener("click", () => moveTo(state.first + PAGE_SIZE, "start"));
byId("mode")?.addEventListener("click", () => setMode(!state.blind));
byId("download").addEventListener("click", () => marks().download(state.blind ? auditFields : () => ({})));
byId("reveal").addEventListener("click", () => {
  byId("precision").toggleAttribute("hidden");
  byId("reveal").textContent = `${byId("precision").hidden ? "Show" : "Hide"} the precision`;
  refresh();
});
setMode(state.blind);
