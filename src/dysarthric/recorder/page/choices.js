// The buttons, and choosing among them with one switch, a keyboard or a pointer.

const BOUNCE_MS = 500;
const STEP_SECONDS = [2, 3, 5, 8, 12, 20];
const USUAL_STEP = 1;
const STEPS_ON_FIRST = 3;
const ARROWS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

const group = document.getElementById("choices");
const toggle = document.getElementById("scanning");
const actions = new WeakMap();
let step = Number(localStorage.step ?? USUAL_STEP);
let scanning = true;
let lastContact = -Infinity;
let timer;

// Shows [label, action] pairs, and highlights the first. A false entry is left out.
export function offer(...choices) {
  const given = choices.filter(Boolean);
  // Buttons are reused, so that a screen reader keeps its place.
  while (group.children.length > given.length) group.lastChild.remove();
  given.forEach(([label, action], at) => {
    const button = group.children[at] ?? group.appendChild(document.createElement("button"));
    button.textContent = label;
    actions.set(button, action);
  });
  highlight(group.firstChild);
}

// The choices that set the highlight's pace. They pass its new value, in seconds, to `then`.
export function paceChoices(then) {
  const change = (by) => () => {
    localStorage.step = step = Math.min(Math.max(step + by, 0), STEP_SECONDS.length - 1);
    then(STEP_SECONDS[step]);
  };
  return [["Slower highlight", change(1)], ["Faster highlight", change(-1)]];
}

function highlight(button) {
  clearTimeout(timer);
  button?.focus({ preventScroll: button === group.firstChild });
  if (!scanning || group.children.length < 2) return;
  const steps = button === group.firstChild ? STEPS_ON_FIRST : 1;
  timer = setTimeout(() => move(1), 1000 * STEP_SECONDS[step] * steps);
}

function move(by) {
  const buttons = [...group.children];
  highlight(buttons.at((buttons.indexOf(document.activeElement) + by) % buttons.length));
}

function setScanning(on) {
  scanning = on;
  clearTimeout(timer);
  toggle.textContent = on ? "Keep the highlight still" : "Move the highlight for one switch";
}

// A burst of contacts is one press, however long a tremor keeps it going.
function press(button) {
  const isBounce = performance.now() - lastContact < BOUNCE_MS;
  lastContact = performance.now();
  if (!isBounce) actions.get(button)?.();
}

const highlighted = () => document.activeElement.closest("button") ?? group.firstChild;
const isPlain = (event) => !(event.ctrlKey || event.altKey || event.metaKey);
// Switch interfaces send Space, Enter or a character.
const isSwitch = (event) => isPlain(event) && (event.key === "Enter" || event.key.length === 1);

addEventListener("keydown", (event) => {
  if (isSwitch(event)) {
    event.preventDefault();
    if (!event.repeat) press(highlighted());
  } else if (isPlain(event) && (event.key === "Tab" || event.key in ARROWS)) {
    setScanning(false);
    if (event.key === "Tab") return;
    event.preventDefault();
    if (!event.repeat) move(ARROWS[event.key]);
  }
});
addEventListener("keyup", (event) => {
  if (!isSwitch(event)) return;
  event.preventDefault();
  lastContact = performance.now(); // Contacts bounce on release too.
});

// A switch may act as a mouse button, so a click beside the buttons chooses the highlighted one.
addEventListener("mousedown", (event) => event.preventDefault());
addEventListener("click", ({ target }) => {
  const anywhere = scanning || group.children.length === 1;
  const button = target.closest("button") ?? (anywhere && highlighted());
  if (button) press(button);
});

// The highlight never visits this button: one switch could not undo it.
actions.set(toggle, () => {
  setScanning(!scanning);
  highlight(group.firstChild);
});
setScanning(true);
