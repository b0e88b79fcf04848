const byId = (id) => document.getElementById(id);
const { key, lists, letters } = JSON.parse(byId("page-data").textContent);
const random = (count) => crypto.getRandomValues(new Uint32Array(count));
const fieldsOf = (form) => Object.fromEntries(new FormData(form));
const [about, question, end] = ["about", "question", "end"].map(byId);
const OPENING = ["consent", "about", "example"];
const NO_ANALOGY = "Write an analogy first. The pictures then unlock.";

// All that a participant has done. `step` counts the opening screens, then the verbs.
let state = stored() ?? newParticipant();
let isKept = true;

function newParticipant() {
  // A link that ends in #2 gives the second list; any other link gives one by chance.
  const asked = Number(location.hash.slice(1));
  const list = lists[asked - 1] ? asked : 1 + (random(1)[0] % lists.length);
  const answers = lists[list - 1]
    .map((verb) => [random(1)[0], verb])
    .sort((one, other) => one[0] - other[0])
    .map(([, verb]) => ({ verb, analogy: "", choice: "" }));
  const participant = Array.from(random(2), (n) => n.toString(36)).join("");
  return { participant, list, traits: {}, answers, step: 0, isFinished: false, isSaved: false };
}

function stored() {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function store() {
  try {
    if (state.step) localStorage.setItem(key, JSON.stringify(state));
    else localStorage.removeItem(key);
  } catch {
    isKept = false;
  }
  byId("unkept").hidden = isKept;
  byId("unsaved").hidden = state.isSaved;
}

const currentAnswer = () => state.answers[state.step - OPENING.length];
const isComplete = ({ analogy, choice }) => analogy.trim() && choice;

function answersAsText() {
  const { participant, list, traits } = state;
  const line = ({ verb, analogy, choice }) => {
    const answer = { verb, analogy: analogy.trim(), choice: letters[choice], choice_letter: choice };
    return JSON.stringify({ participant, list, ...traits, ...answer }) + "\n";
  };
  return state.answers.map(line).join("");
}

function goTo(step) {
  state.step = step;
  store();
  show();
  scrollTo(0, 0);
  document.querySelector("form:not([hidden]) :is(h2[tabindex], [name=analogy])")?.focus();
}

function show() {
  const id = OPENING[state.step] ?? (currentAnswer() ? "question" : "end");
  for (const form of document.forms) form.hidden = form.id !== id;
  Object.assign(byId("leave"), { hidden: !state.step, open: false });
  byId("unsaved").hidden = state.isSaved;
  for (const field of about.querySelectorAll("[name]")) field.value = state.traits[field.name] ?? "";
  if (id === "question") showQuestion(currentAnswer());
  if (id === "end") showAnswers();
}

function showQuestion({ verb, analogy, choice }) {
  byId("verb").textContent = verb;
  byId("progress").textContent = `${state.step - OPENING.length + 1} of ${state.answers.length}`;
  question.analogy.value = analogy;
  for (const picture of question.choice) picture.checked = picture.value === choice;
  showLock();
}

// The analogy comes first: it is meant to lead to the choice, not to excuse it.
function showLock() {
  byId("choices").disabled = !question.analogy.value.trim();
  byId("locked").hidden = !byId("choices").disabled;
  byId("problem").textContent = "";
}

function showAnswers() {
  const items = state.answers.map(({ verb, analogy, choice }, number) => {
    const [item, button] = ["li", "button"].map((tag) => document.createElement(tag));
    Object.assign(button, { type: "button", textContent: "Change", ariaLabel: `Change ${verb}` });
    button.addEventListener("click", () => goTo(OPENING.length + number));
    item.append(`${verb}: picture ${choice}, “${analogy.trim()}”`, button);
    return item;
  });
  byId("answers").replaceChildren(...items);
  byId("text").value = answersAsText();
  showSaved(state.isSaved ? "You have a copy of your answers. You may close this page." : "");
}

function showSaved(message) {
  byId("status").textContent = message;
  byId("received").hidden = !message;
  end.received.checked = state.isSaved;
}

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").scrollIntoView({ block: "nearest" });
}

// Once every verb has been answered, a correction leads straight back to the end.
function next() {
  const answer = currentAnswer();
  if (!isComplete(answer)) return complain(answer.analogy.trim() ? "Choose a picture." : NO_ANALOGY);
  const open = state.answers.findIndex((each) => !isComplete(each));
  const isLast = answer === state.answers.at(-1);
  if (!(isLast || state.isFinished)) return goTo(state.step + 1);
  state.isFinished = true;
  goTo(OPENING.length + (open < 0 ? state.answers.length : open));
}

// A page cannot tell whether a download was cancelled, so the participant confirms it.
function save() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([answersAsText()], { type: "application/jsonl" }));
  link.download = `answers-${state.participant}.jsonl`;
  link.click();
  showSaved(`Look for ${link.download} among your downloads. If it is not there, save again or copy.`);
}

async function copy() {
  byId("text").select();
  try {
    await navigator.clipboard.writeText(answersAsText());
    showSaved("Your answers are copied. Paste them into a message to the researcher.");
  } catch {
    showSaved("Your answers are selected below. Copy them, and paste them into a message.");
  }
}

function onChange(form, change) {
  form.addEventListener("input", () => (change(fieldsOf(form)), store()));
}

function erase() {
  state = newParticipant();
  byId("consent").reset();
  byId("answers").replaceChildren();
  byId("text").value = "";
  goTo(0);
}

for (const form of document.forms) {
  const submit = { question: next, end: save }[form.id] ?? (() => goTo(state.step + 1));
  form.addEventListener("submit", (event) => (event.preventDefault(), submit()));
  form.querySelector(".back")?.addEventListener("click", () => goTo(state.step - 1));
}
onChange(about, (traits) => Object.assign(state, { traits, isSaved: false }));
onChange(question, ({ analogy }) => {
  Object.assign(currentAnswer(), { analogy, choice: question.choice.value });
  state.isSaved = false;
  showLock();
});
onChange(end, ({ received }) => ((state.isSaved = Boolean(received)), showAnswers()));
byId("sheet").addEventListener("click", () => byId("choices").disabled && complain(NO_ANALOGY));
byId("copy").addEventListener("click", copy);
byId("erase").addEventListener("click", erase);

// A second tab, or a page that Back restores, must not write its older state over a newer one.
function catchUp() {
  if (isKept) state = stored() ?? (state.step ? newParticipant() : state);
  show();
}
addEventListener("storage", (event) => event.key === key && catchUp());
addEventListener("pageshow", (event) => event.persisted && catchUp());
addEventListener("beforeunload", (event) => !isKept && !state.isSaved && event.preventDefault());
show();
