// The voting loop. The rater never waits for the server: pairs are fetched and decoded ahead of time, and votes are
// sent in the background, in order, and retried until the server has them.
import { LinkedViewer, loadImage } from "./viewer.js";

const AHEAD = 6; // ballots fetched at a time
const RETRY_MS = 2000;
const UNDO_DEPTH = 30; // votes that can be taken back
const KEYS = { arrowleft: "left", a: "left", arrowright: "right", d: "right", arrowdown: "tie", s: "tie", u: "undo", z: "undo", backspace: "undo", r: "reference", 0: "reset" };

const element = (id) => document.getElementById(id);
const panes = element("panes");
const { rater, modality } = panes.dataset;
const viewer = new LinkedViewer(["left", "right", "reference"].map((side) => element(`${side}-image`)));
const waiting = []; // ballots that await a vote, of which the first is on the screen
const voted = []; // the latest ballots that were voted on, kept for undo
const unsent = []; // votes and undos that the server has not yet confirmed
let count = Number(element("count").textContent);
let [filling, exhausted, wantsReference, shown] = [false, false, false, null];

async function call(method, path, body) {
  const response = await fetch(path, { method, headers: { "content-type": "application/json" }, body: JSON.stringify({ rater, ...body }) });
  if (response.status === 404 && method === "PUT") return null; // the pair has been removed
  if (response.status === 403) throw new Error((await response.json().catch(() => ({}))).error ?? "the server refused");
  if (!response.ok) throw new Error(response.status === 401 ? "log in again in another tab" : `the server answered ${response.status}`);
  return response.json();
}

// Repeats `attempt` until it succeeds, and meanwhile shows the error in the element whose id is `trouble`.
async function persist(attempt, trouble) {
  for (;;) {
    try {
      const result = await attempt();
      element(trouble).hidden = true;
      return result;
    } catch (error) {
      element(trouble).hidden = false;
      element(trouble).querySelector("span").textContent = error.message;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

// Fetches more ballots, with their images, when few are left waiting.
async function fill() {
  if (filling) return;
  filling = true;
  while (waiting.length <= AHEAD / 2 && !exhausted) {
    // The server must not offer these pairs again. It accepts a list of at most 500.
    const held = [...waiting, ...unsent.map(({ ballot }) => ballot)].map(({ pair }) => pair).slice(0, 500);
    const ballots = await persist(() => call("POST", "/rank/ballots", { modality, count: AHEAD, waiting: held }), "unloaded");
    const withImages = async (ballot) => {
      const ids = [ballot.left, ballot.right, ballot.reference];
      const load = () => Promise.all(ids.map((id) => id && loadImage(`/rank/images/${id}.png`)));
      return { ...ballot, images: await persist(load, "unloaded") };
    };
    for (const loading of ballots.map(withImages)) {
      const ballot = await loading;
      if (ballot.images[0] && ballot.images[1]) waiting.push(ballot);
      render();
    }
    exhausted = ballots.length === 0;
  }
  filling = false;
  render();
}

async function send(request) {
  if (unsent.push(request) > 1) return; // an earlier call is still working through the queue
  while (unsent.length) {
    const [{ method, ballot, body }] = unsent;
    await persist(() => call(method, `/rank/votes/${ballot.id}`, body), "unsaved");
    unsent.shift();
  }
  render();
}

function render() {
  const [ballot] = waiting;
  const finished = !ballot && exhausted;
  panes.hidden = finished;
  element("finished").hidden = !finished;
  element("reference-pane").hidden = !(wantsReference && ballot?.reference);
  element("count").textContent = count;
  element("pair").textContent = ballot?.pair ?? "";
  element("saved").textContent = unsent.length ? "saving" : "saved";
  for (const button of document.querySelectorAll("[data-action]")) {
    const { action } = button.dataset;
    button.disabled = !(action === "undo" ? voted.length : action === "reference" ? ballot?.reference : ballot);
    if (action === "reference") button.setAttribute("aria-pressed", wantsReference);
  }
  if (ballot !== shown) viewer.show(ballot?.images ?? []);
  shown = ballot;
  panes.dataset.ballot = ballot?.id ?? "";
}

function act(action) {
  if (action === "reset") viewer.reset();
  else if (action === "reference") wantsReference = !wantsReference;
  else if (action === "undo") {
    if (!voted.length) return;
    waiting.unshift(voted.pop());
    send({ method: "DELETE", ballot: waiting[0] });
    count -= 1;
  } else if (waiting.length) {
    const ballot = waiting.shift();
    if (voted.push(ballot) > UNDO_DEPTH) voted.shift();
    send({ method: "PUT", ballot, body: { pair: ballot.pair, left: ballot.left, choice: action } });
    count += 1;
    fill();
  }
  render();
}

document.addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  // A key that is held down would vote on pairs that nobody has looked at.
  if (!action || event.repeat || event.altKey || ((event.ctrlKey || event.metaKey) && action !== "undo")) return;
  event.preventDefault();
  act(action);
});
for (const button of document.querySelectorAll("[data-action]")) {
  button.addEventListener("click", () => act(button.dataset.action));
}
window.addEventListener("beforeunload", (event) => unsent.length && event.preventDefault());
fill();
