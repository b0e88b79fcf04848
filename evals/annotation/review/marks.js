// The page's data, and the labels that a person gives.

const data = JSON.parse(document.getElementById("page-data").textContent);
const labels = new Map(data.labels.map((label) => [label.name, label]));
const byId = (id) => document.getElementById(id);
const story = (number) => data.stories[number].join("");
const pairsAt = (places) => new Map(places.map((at) => [data.pairs[at].key, data.pairs[at]]));
const rowOf = (pair) => ({ id: pair.id ?? undefined, base: story(pair.base), target: story(pair.target) });

// With a mark go its stories, for a later page of the same set that does not list its pair.
const STORIES = "a3e:stories:";

// The browser may refuse its storage, or run out of it.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    byId("unsaved").hidden = false;
  }
}

function keysStarting(storage, prefix) {
  return Object.keys(storage).filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
}

// Labels by the hash of their pair, each an entry of the browser's storage. So they outlast this
// page, and two tabs cannot overwrite each other's.
class Marks extends Map {
  constructor(name, scope, pairs, unlisted = "") {
    super();
    Object.assign(this, { name, prefix: `a3e:${scope}:`, pairs, unlisted: new Set(unlisted.split(" ")) });
    this.load();
    this.adoptOld();
    addEventListener("storage", () => this.load());
  }

  belongs(key) {
    return this.pairs.has(key) || this.unlisted.has(key.slice(0, 10));
  }

  load() {
    withStorage((storage) => {
      const keys = keysStarting(storage, this.prefix).filter((key) => this.belongs(key));
      this.clear();
      for (const key of keys) this.set(key, storage.getItem(this.prefix + key));
    });
  }

  // Release 0.1.0 kept one list for a page. It is read once, and left for that page.
  adoptOld() {
    withStorage((storage) => {
      const old = `a3e:${data.oldKey}:${this.name}`;
      if (!storage.getItem(old) || storage.getItem(`${old}:adopted`)) return;
      for (const [at, label] of JSON.parse(storage.getItem(old))) {
        const key = data.pairs[at].key;
        if (this.belongs(key) && !this.has(key)) this.mark(key, label);
      }
      storage.setItem(`${old}:adopted`, "yes");
    });
  }

  // No label clears the mark.
  mark(key, label, row = this.row(key)) {
    if (label) this.set(key, label);
    else this.delete(key);
    withStorage((storage) => {
      if (!label) return storage.removeItem(this.prefix + key);
      try {
        storage.setItem(this.prefix + key, label);
        storage.setItem(STORIES + key, JSON.stringify(row));
      } catch {
        for (const other of keysStarting(storage, STORIES)) storage.removeItem(STORIES + other);
        storage.setItem(this.prefix + key, label);
      }
    });
  }

  row(key) {
    if (this.pairs.has(key)) return rowOf(this.pairs.get(key));
    return withStorage((storage) => JSON.parse(storage.getItem(STORIES + key)));
  }

  download(extraFields) {
    const keys = new Set([...this.pairs.keys(), ...this.keys()]);
    const lines = [...keys].filter((key) => this.has(key) && this.row(key)).map((key) => {
      const row = { ...this.row(key), label: this.get(key), ...extraFields(this.pairs.get(key)) };
      return `${JSON.stringify(row)}\n`;
    });
    const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
    Object.assign(document.createElement("a"), { href, download: `${this.name}.jsonl` }).click();
  }
}

// The rows of a downloaded file, each with its pair's key. Throws where it is no such file.
async function readDownload(file) {
  const lines = (await file.text()).split("\n").filter((line) => line.trim());
  const listed = new Map(data.pairs.map((pair) => [`${story(pair.base)}\n${story(pair.target)}`, pair.key]));
  return Promise.all(lines.map(async (line) => {
    const { id, base, target, label, audit } = JSON.parse(line);
    if (!labels.has(label)) throw new Error("a row has none of the six labels");
    const text = `${base}\n${target}`;
    return { key: listed.get(text) ?? await hashOf(text), label, isAudit: audit, row: { id, base, target } };
  }));
}

// As `text_hash` in inputs.py. A page that is served without HTTPS has no `subtle`.
async function hashOf(text) {
  const hash = await crypto.subtle?.digest("SHA-256", new TextEncoder().encode(text));
  return [...new Uint8Array(hash)].map((byte) => byte.toString(16).padStart(2, "0")).join("").slice(0, 15);
}

const corrections = new Marks("corrections", "correction", pairsAt(data.annotators ? [...data.pairs.keys()] : []), data.unlisted);
const audit = new Marks("audit", `audit:${data.auditKey}`, pairsAt(data.audited));
