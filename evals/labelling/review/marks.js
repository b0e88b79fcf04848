// The page's data, and the labels that a person gives.

const data = JSON.parse(document.getElementById("page-data").textContent);
const labels = new Map(data.labels.map((label) => [label.name, label]));
const byId = (id) => document.getElementById(id);
const story = (number) => data.stories[number].join("");

// Kept in the browser, so that closing the page loses nothing.
class Marks extends Map {
  constructor(name) {
    super();
    this.name = name;
    this.key = `a3e:${data.key}:${name}`;
    this.load();
    addEventListener("storage", (event) => event.key === this.key && this.load());
  }

  load() {
    try {
      const saved = JSON.parse(localStorage.getItem(this.key) ?? "[]");
      this.clear();
      for (const [at, label] of saved) this.set(at, label);
    } catch {
      byId("unsaved").hidden = false;
    }
  }

  mark(at, label) {
    if (label) this.set(at, label);
    else this.delete(at);
    try {
      localStorage.setItem(this.key, JSON.stringify([...this]));
    } catch {
      byId("unsaved").hidden = false;
    }
  }

  download(extraFields) {
    const lines = [...this].sort(([a], [b]) => a - b).map(([at, label]) => {
      const pair = data.pairs[at];
      const row = { id: pair.id ?? undefined, base: story(pair.base), target: story(pair.target), label };
      return `${JSON.stringify({ ...row, ...extraFields(pair) })}\n`;
    });
    const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
    Object.assign(document.createElement("a"), { href, download: `${this.name}.jsonl` }).click();
  }
}
