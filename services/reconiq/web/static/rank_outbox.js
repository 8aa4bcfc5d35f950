// Votes and undos that the node has not confirmed. They are kept in the browser's storage, so they outlive a reload
// or a closed tab, and whichever of the raters' pages is open next sends them. Sending one twice does no harm.
import { call, pause, Refused, RETRY_MS } from "./rank_calls.js";

const PREFIX = "reconiq.vote."; // Each vote has a key of its own, so that two tabs never overwrite each other's.
const LATE_MS = 3000; // The rater is told of a vote that is still unconfirmed after this long.

const element = (id) => document.getElementById(id);
const counted = (count) => `${count} vote${count === 1 ? " is" : "s are"}`;

// Sets an element's text and hides it if there is none. An unchanged text is left, or screen readers would repeat it.
export function say(id, text) {
  const target = element(id).querySelector("span") ?? element(id);
  if (target.textContent !== text) target.textContent = text;
  element(id).hidden = !text;
}

export class Outbox {
  // The name on the rater's token, if it has one. Anyone else's votes then wait for their own login.
  #loggedIn = element("outbox").dataset.loggedIn;
  #changed;
  #unstored = new Map(); // by stamp, the entries that the browser's storage would not take
  #refusals = new Map(); // by an entry's time, why the node declined it
  #trouble = "";
  #sending = false;

  // `changed` is given the state in a word or two, such as "saved".
  constructor(changed = () => {}) {
    this.#changed = changed;
    element("resend").addEventListener("click", () => {
      this.#refusals.clear();
      this.send();
    });
    element("discard").addEventListener("click", () => {
      for (const entry of this.entries) if (this.#refusals.has(entry.at)) this.#remove(entry);
      this.#refusals.clear();
      this.#show();
    });
    addEventListener("storage", () => this.send());
    addEventListener("beforeunload", (event) => this.#pending.length && event.preventDefault());
  }

  // Every entry as { method, ballot, task, body, at }, the oldest first.
  get entries() {
    const entries = new Map();
    try {
      for (const [key, text] of Object.entries(localStorage)) {
        if (key.startsWith(PREFIX)) entries.set(key.slice(PREFIX.length), JSON.parse(text));
      }
    } catch {
      // The browser blocks storage, so every entry is in `#unstored`.
    }
    return [...new Map([...entries, ...this.#unstored]).values()]
      .filter(({ body }) => !this.#loggedIn || body.rater === this.#loggedIn)
      .sort((one, other) => one.at - other.at);
  }

  get #pending() {
    return this.entries.filter(({ at }) => !this.#refusals.has(at));
  }

  // An undo has the stamp of the vote that it takes back, and so replaces that vote if it is still here.
  add(change) {
    const entry = { ...change, at: Math.max(Date.now(), (this.entries.at(-1)?.at ?? 0) + 1) };
    this.#remove(entry);
    try {
      localStorage.setItem(PREFIX + entry.body.stamp, JSON.stringify(entry));
    } catch {
      this.#unstored.set(entry.body.stamp, entry);
    }
    this.send();
  }

  async send() {
    this.#show();
    setTimeout(() => this.#show(), LATE_MS + 100);
    if (this.#sending) return;
    this.#sending = true;
    for (let entry; (entry = this.#pending[0]); this.#show()) {
      try {
        const receipt = await call(entry.method, `/rank/votes/${entry.ballot}`, entry.body);
        if (receipt?.ballot !== entry.ballot) throw new Error("the answer was not from reconiq");
        if (this.entries.some(({ at }) => at === entry.at)) this.#remove(entry); // unless an undo has replaced it
        this.#trouble = "";
      } catch (error) {
        this.#trouble = error instanceof Refused ? "" : error.message;
        if (error instanceof Refused) this.#refusals.set(entry.at, error.message);
        this.#show();
        if (this.#trouble) await pause(RETRY_MS);
      }
    }
    this.#sending = false;
  }

  #remove({ body: { stamp } }) {
    if (this.#unstored.delete(stamp)) return;
    try {
      localStorage.removeItem(PREFIX + stamp);
    } catch {
      // The browser blocks storage, so the entry was never there.
    }
  }

  #show() {
    const pending = this.#pending;
    const reasons = this.entries.flatMap(({ at }) => this.#refusals.get(at) ?? []);
    const late = pending.length > 0 && (this.#trouble || Date.now() - pending[0].at >= LATE_MS);
    const advice = this.#unstored.size ? "Keep this page open: it" : "This browser keeps your votes, and";
    say("unsaved", late ? `${counted(pending.length)} not saved yet (${this.#trouble || "no answer from the server"}). ${advice} is trying again.` : "");
    say("refused", reasons.length ? `${counted(reasons.length)} not saved: ${[...new Set(reasons)].join("; ")}.` : "");
    this.#changed(late || reasons.length ? `${pending.length + reasons.length} not saved` : pending.length ? "saving" : "saved");
  }
}
