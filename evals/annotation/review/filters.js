// Which pairs are listed, and in what order.

const controls = [...document.querySelectorAll("#filters [id]")];
const settingOf = (control) => (control.type === "checkbox" ? "checked" : "value");
const annotator = () => Number(byId("annotator").value);
const folded = (text) => text.normalize().toLowerCase().trim().split(/\s+/).join(" ");

function readFilters() {
  return Object.fromEntries(controls.map((control) => [control.id, control[settingOf(control)]]));
}

// A page that is made anew may lack a choice that the last one had.
function setFilters(saved = {}) {
  for (const control of controls.filter(({ id }) => id in saved)) {
    control[settingOf(control)] = saved[control.id];
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
}

function searchText(pair) {
  const said = pair.answers.flatMap((answer) => [answer?.reason, ...(answer?.links ?? []).map((link) => link[3])]);
  return (pair.text ??= folded([pair.id, story(pair.base), story(pair.target), ...said].join("\n")));
}

function annotatorsDiffer(pair) {
  return new Set(pair.answers.filter(Boolean).map((answer) => answer.label)).size > 1;
}

// A pair whose id or place is just what was typed comes first, whatever else has those words.
function matching() {
  const chosen = readFilters();
  const [query, shown] = [folded(chosen.search), annotator()];
  const isNamed = (pair) => query !== "" && [pair.id, pair.place].some((name) => folded(name ?? "") === query);
  const tests = [
    chosen.label && ((pair) => pair.answers[shown]?.label === chosen.label),
    chosen.wrong && ((pair) => missesGold(pair, pair.answers[shown])),
    chosen.differ && annotatorsDiffer,
    chosen.review && ((pair) => pair.answers[shown]?.review),
    chosen.corrected && ((pair) => corrections.has(pair.key) === (chosen.corrected === "yes")),
    query && ((pair) => isNamed(pair) || query.split(" ").every((word) => searchText(pair).includes(word))),
  ].filter(Boolean);
  const found = data.listed.map((at) => data.pairs[at]).filter((pair) => tests.every((test) => test(pair)));
  if (chosen.order) {
    const rank = (pair) => (pair.answers[shown]?.score ?? chosen.order * Number.MAX_VALUE) * chosen.order;
    found.sort((one, other) => rank(one) - rank(other));
  }
  return [...found.filter(isNamed), ...found.filter((pair) => !isNamed(pair))];
}
