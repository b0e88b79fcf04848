// One pair on the screen. Text enters the page only as text nodes, never as markup.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

function chip(label) {
  const made = element("span", "chip", label);
  made.style.background = labels.get(label)?.colour ?? "";
  return made;
}

function verdict(pair, at) {
  const answer = pair.answers[at];
  const figure = (name) => answer?.[name] !== undefined && element("span", "note", `${name} ${answer[name].toFixed(2)}`);
  return element("span", "verdict",
    data.annotators.length > 1 && element("span", "note", data.annotators[at]),
    answer ? chip(answer.label) : element("span", "", "not annotated"),
    figure("score"),
    figure("confidence"),
    answer?.review && element("span", "flag", "needs review"));
}

function missesGold(pair, answer) {
  if (!pair.gold || !answer) return false;
  if (labels.has(pair.gold)) return answer.label !== pair.gold;
  return labels.get(answer.label)?.analogy !== (pair.gold === "Analogy");
}

// A sentence in several links takes the colour of the most telling verdict.
function verdictOn(links, side, sentence) {
  const given = links.filter((link) => link[side].includes(sentence)).map((link) => link[2]);
  return ["dissimilar", "similar", "irrelevant"].find((each) => given.includes(each)) ?? "";
}

function column(number, links, side) {
  const sentences = data.stories[number].map((text, at) => {
    const made = element("div", `sentence ${verdictOn(links, side, at)}`, text);
    made.dataset.name = `${"BT"[side]}${at + 1}`;
    made.dir = "auto";
    return made;
  });
  return element("div", side ? "target" : "base", ...sentences);
}

function evidence(answer) {
  if (!answer) return [];
  const names = (letter, numbers) => numbers.map((at) => `${letter}${at + 1}`).join("+") || "–";
  const links = answer.links.map(([bases, targets, kind, reason]) =>
    element("li", kind, `${names("B", bases)} ~ ${names("T", targets)} `,
      element("b", "", kind), reason && `: ${reason}`));
  return [
    element("ul", "links", ...links),
    answer.entities && element("p", "note", `Entities: ${answer.entities.join("; ")}`),
    element("p", "reason", answer.reason),
  ];
}

function labelButtons() {
  return element("footer", "", ...data.labels.map(({ name }, at) =>
    Object.assign(element("button", "", element("kbd", "", `${at + 1}`), ` ${name}`), { value: name })));
}

const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

function card(pair, head, links = [], below = []) {
  const stories = element("div", "stories", column(pair.base, links, 0), svg("svg"), column(pair.target, links, 1));
  const made = element("article", "card", element("header", "", ...head), stories, ...below, labelButtons());
  return Object.assign(made, { links });
}

// It has a number, since an id such as `fox-analogy` would give the label away.
const blindCard = (pair, number) => card(pair, [element("b", "", `${number}`)]);

// The chosen annotator's links are drawn. Of two or three annotators, all evidence is open.
function fullCard(pair, chosen) {
  const answer = pair.answers[chosen];
  const head = [
    element("b", "", pair.id ?? pair.place),
    pair.id !== null && element("span", "note", pair.place),
    verdict(pair, chosen),
    pair.gold && element("span", missesGold(pair, answer) ? "flag" : "note", `gold: ${pair.gold}`),
  ];
  const others = pair.answers.map((other, at) => at !== chosen && other && Object.assign(
    element("details", "other", element("summary", "", verdict(pair, at)), ...evidence(other)),
    { open: pair.answers.length <= 3 }));
  return card(pair, head, answer?.links, [...evidence(answer), ...others]);
}

// Lines follow the layout, so they are drawn once the card is on the page.
function drawLinks(shown) {
  const [left, gutter, right] = shown.querySelector(".stories").children;
  const { top, width } = gutter.getBoundingClientRect();
  const middle = (side, at) => {
    const box = side.children[at].getBoundingClientRect();
    return box.top + box.height / 2 - top;
  };
  gutter.replaceChildren(...shown.links.flatMap(([bases, targets, kind]) =>
    bases.flatMap((base) => targets.map((target) => {
      const [from, to, path] = [middle(left, base), middle(right, target), svg("path")];
      path.setAttribute("d", `M0 ${from}C${width / 2} ${from} ${width / 2} ${to} ${width} ${to}`);
      path.setAttribute("class", kind);
      return path;
    }))));
}
