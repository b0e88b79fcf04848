const byId = (id) => document.getElementById(id);
const { lists, letters } = JSON.parse(byId("page-data").textContent);
const random = (count) => crypto.getRandomValues(new Uint32Array(count));

// A link that ends in #2 gives the second list; any other link gives one by chance.
const asked = Number(location.hash.slice(1));
const list = lists[asked - 1] ? asked : 1 + (random(1)[0] % lists.length);
const verbs = lists[list - 1]
  .map((verb) => [random(1)[0], verb])
  .sort((one, other) => one[0] - other[0])
  .map(([, verb]) => verb);
const person = { participant: Array.from(random(2), (n) => n.toString(36)).join(""), list };
const answers = [];
let saved = false;

function show(id) {
  for (const form of document.forms) form.hidden = form.id !== id;
  scrollTo(0, 0);
}

function onSubmit(id, handle) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle(Object.fromEntries(new FormData(event.target)));
  });
}

function ask() {
  if (answers.length === verbs.length) return show("end");
  byId("question").reset();
  byId("choices").disabled = true;
  byId("verb").textContent = verbs[answers.length];
  byId("progress").textContent = `${answers.length + 1} of ${verbs.length}`;
  show("question");
  byId("question").analogy.focus();
}

function save() {
  const lines = answers.map((answer) => JSON.stringify({ ...person, ...answer }) + "\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = `answers-${person.participant}.jsonl`;
  link.click();
  saved = true;
}

onSubmit("consent", () => show("about"));
onSubmit("about", (traits) => (Object.assign(person, traits), show("example")));
onSubmit("example", ask);
onSubmit("question", ({ analogy, choice }) => {
  if (!choice) return byId("question").analogy.focus();
  const verb = verbs[answers.length];
  answers.push({ verb, analogy: analogy.trim(), choice: letters[choice], choice_letter: choice });
  ask();
});
onSubmit("end", save);

// The analogy comes first: it is meant to lead to the choice, not to excuse it.
byId("question").analogy.addEventListener("input", ({ target }) => {
  byId("choices").disabled = !target.value.trim();
});
addEventListener("beforeunload", (event) => answers.length && !saved && event.preventDefault());
