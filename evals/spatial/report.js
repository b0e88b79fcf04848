// A figure sorts by its number, a name by its text, and a dash last in either order.
function compare(one, other, sign) {
  const [a, b] = [one, other].map((cell) => parseFloat(cell.textContent.replace(/^<|,/g, "")));
  if (one.matches("th")) return sign * one.textContent.localeCompare(other.textContent, "en", { numeric: true });
  return isNaN(a) || isNaN(b) ? isNaN(a) - isNaN(b) : sign * (a - b);
}

function sortBy(title) {
  const order = title.getAttribute("aria-sort");
  const isAscending = order ? order === "descending" : title.matches(".name");
  for (const each of title.parentNode.cells) each.removeAttribute("aria-sort");
  title.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  const body = title.closest("table").tBodies[0];
  const cellOf = (row) => row.cells[title.cellIndex];
  body.append(...[...body.rows].sort((a, b) => compare(cellOf(a), cellOf(b), isAscending ? 1 : -1)));
}

function wrap(element, tag) {
  const inner = document.createElement(tag);
  inner.append(...element.childNodes);
  element.append(inner);
}

for (const caption of document.querySelectorAll("caption")) wrap(caption, "span");
for (const title of document.querySelectorAll("thead th")) {
  wrap(title, "button");
  title.addEventListener("click", () => sortBy(title));
}

// A browser prints only what is unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const each of folded) each.open = true;
});
addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)));
