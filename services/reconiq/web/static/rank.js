// The voting page: what it shows, and what its buttons and keys do. The rater never waits for the node, because
// pairs are loaded ahead and votes are sent in the background.
import { Ballots } from "./rank_ballots.js";
import { Outbox, say } from "./rank_outbox.js";
import { Look } from "./rank_seen.js";
import { LinkedViewer } from "./viewer.js";

const CHOICES = ["left", "tie", "right"];
const LETTERS = { a: "left", s: "tie", d: "right", u: "undo", z: "undo", backspace: "undo", r: "reference", w: "window", 0: "reset" };
// The arrows point at the images. On an upright screen the left image is on top, as rank.css lays them out.
const ARROWS = { arrowleft: "left", arrowdown: "tie", arrowright: "right" };
const UPRIGHT_ARROWS = { arrowup: "left", arrowdown: "right" };
const upright = matchMedia("(orientation: portrait)");

const element = (id) => document.getElementById(id);
const panes = element("panes");
const buttons = document.querySelectorAll("[data-action]");
const { wanted, progress } = JSON.parse(panes.dataset.task);
const viewer = new LinkedViewer(["left", "right", "reference"].map((side) => element(`${side}-image`)));
const look = new Look(render);
const outbox = new Outbox((state) => {
  say("saved", state);
  render();
});
const ballots = new Ballots(wanted, progress, outbox, render);
let [wantsReference, shown] = [false, null];

// Why there is no pair on the screen.
function standby() {
  if (ballots.refusal) return `Voting has stopped: ${ballots.refusal}.`;
  if (!ballots.trusted) return "The images are hidden until the server answers again.";
  if (ballots.trouble) return `The next pair cannot be loaded (${ballots.trouble}). Trying again.`;
  return ballots.finished ? "No pairs are left, but not all your votes are saved yet." : "Loading the next pair…";
}

function render() {
  const ballot = (ballots.trusted && ballots.waiting[0]) || null;
  if (ballot !== shown) {
    shown = ballot;
    viewer.show(ballot?.images ?? []);
    // Two pairs may look much alike, so a short fade tells the rater that this is another.
    if (!matchMedia("(prefers-reduced-motion)").matches) panes.animate({ opacity: [0, 1] }, 150);
    return look.show(ballot); // This renders again.
  }
  const finished = ballots.finished && !outbox.entries.length;
  element("booth").hidden = finished;
  element("finished").hidden = !finished;
  element("reference-pane").hidden = !(wantsReference && ballot?.reference);
  say("standby", ballot ? "" : standby());
  say("count", `${ballots.done}`);
  if (wanted.study) {
    say("total", `${ballots.total}`);
    Object.assign(element("progress"), { max: ballots.total, value: ballots.done });
  }
  element("pair").textContent = ballot?.pair ?? "";
  const usable = { undo: ballots.voted.length, reference: ballot?.reference };
  const pressed = { reference: wantsReference, window: viewer.dragWindows };
  for (const button of buttons) {
    const { action } = button.dataset;
    // `disabled` would take the focus from someone who uses the keyboard, and hide a premature press from `act`.
    button.setAttribute("aria-disabled", !(CHOICES.includes(action) ? look.seen : action in usable ? usable[action] : ballot));
    if (action in pressed) button.setAttribute("aria-pressed", pressed[action]);
  }
  panes.dataset.shown = ballot?.id ?? "";
  panes.dataset.ballot = look.seen?.id ?? "";
}

// `seen` is the ballot that could be voted on when the press began.
function act(action, seen) {
  render(); // The device may have slept since the images were last confirmed.
  if (action === "reset") viewer.reset();
  else if (action === "window") viewer.dragWindows = !viewer.dragWindows;
  else if (action === "reference") wantsReference = !wantsReference;
  else if (action === "undo") ballots.undo();
  else if (seen && seen === look.seen) ballots.vote(action);
  else look.restart(); // A run of quick presses then casts one vote, however long it lasts.
  render();
}

let seenAtPress; // It is undefined for a screen reader's click, which has no press before it.
document.addEventListener("pointerdown", () => (seenAtPress = look.seen));
document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  const action = LETTERS[key] ?? (upright.matches ? UPRIGHT_ARROWS : ARROWS)[key];
  // A key that is held down repeats, and Enter would then click the button that has the focus again and again.
  if (event.repeat) return void ((action || key === "enter") && event.preventDefault());
  seenAtPress = look.seen;
  if (!action || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  event.preventDefault();
  act(action, look.seen);
});
for (const button of buttons) {
  button.addEventListener("click", ({ detail: clicks }) => {
    // A clicked button must not keep the focus, or Space would press it again. A key's click has no count.
    if (clicks) button.blur();
    // The system may be set to count even a slow second click as a double click.
    const { action } = button.dataset;
    if (clicks > 1 && action === "undo") return;
    act(action, clicks > 1 ? null : seenAtPress === undefined ? look.seen : seenAtPress);
    seenAtPress = undefined;
  });
}
// When a notice is dismissed or the screen is turned, another button may come to lie under the rater's finger.
element("outbox").addEventListener("click", () => look.restart());
upright.addEventListener("change", () => look.restart());
setInterval(render, 1000); // This hides the images when they have gone unconfirmed for too long.
outbox.send();
ballots.start();
