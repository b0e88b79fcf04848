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

function heading(pair, annotator) {
  const answer = pair.answers[annotator];
  const others = pair.answers.map((other, at) =>
    at !== annotator && other && element("span", "note", `${data.annotators[at]}: ${other.label}`));
  return element("header", "",
    element("b", "", pair.id ?? pair.place),
    answer ? chip(answer.label) : "not annotated",
    answer?.confidence && element("span", "note", `confidence ${answer.confidence.toFixed(2)}`),
    answer?.review && element("span", "flag", "needs review"),
    pair.gold && element("span", missesGold(pair, answer) ? "flag" : "note", `gold: ${pair.gold}`),
    ...others);
}

function missesGold(pair, answer) {
  if (!pair.gold || !answer) return false;
  if (labels.has(pair.gold)) return answer.label !== pair.gold;
  return labels.get(answer.label)?.analogy !== (pair.gold === "Analogy");
}

// A sentence in several links takes the colour of the most telling verdict.
function verdictOn(links, side, sentence) {
  const given = links.filter((link) => link[side].includes(sentence)).map((link) => link[2]);
  return ["dissimilar", "similar", "irrelevant"].find((verdict) => given.includes(verdict)) ?? "";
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

function reasons(answer) {
  const names = (letter, numbers) => numbers.map((at) => `${letter}${at + 1}`).join("+") || "–";
  const links = (answer.links ?? []).map(([bases, targets, verdict, reason]) =>
    element("li", verdict, `${names("B", bases)} ~ ${names("T", targets)} `,
      element("b", "", verdict), reason && `: ${reason}`));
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

function card(pair, head, answer) {
  const links = answer?.links ?? [];
  const stories = element("div", "stories",
    column(pair.base, links, 0), svg("svg"), column(pair.target, links, 1));
  const made = element("article", "card", head, stories, ...(answer ? reasons(answer) : []), labelButtons());
  return Object.assign(made, { links });
}

// Lines follow the layout, so they are drawn once the card is on the page.
function drawLinks(shown) {
  const [left, gutter, right] = shown.querySelector(".stories").children;
  const { top, width } = gutter.getBoundingClientRect();
  const middle = (side, at) => {
    const box = side.children[at].getBoundingClientRect();
    return box.top + box.height / 2 - top;
  };
  gutter.replaceChildren(...shown.links.flatMap(([bases, targets, verdict]) =>
    bases.flatMap((base) => targets.map((target) => {
      const [from, to, path] = [middle(left, base), middle(right, target), svg("path")];
      path.setAttribute("d", `M0 ${from}C${width / 2} ${from} ${width / 2} ${to} ${width} ${to}`);
      path.setAttribute("class", verdict);
      return path;
    }))));
}
