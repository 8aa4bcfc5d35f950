// The ballots that the page holds. They are fetched ahead with their images, and dropped when their pair is removed.
import { call, PATIENCE_MS, pause, Refused, request, RETRY_MS } from "./rank_calls.js";
import { decodeImage } from "./viewer.js";

// These limits are our own choice, but for the last.
const AHEAD = 6; // ballots fetched at a time
const UNDO_DEPTH = 30; // votes that can be taken back
const CHECK_MS = 3000; // how often the node is asked whether the pairs still exist
const TRUST_MS = 60_000; // With no answer for this long the images are hidden, since they may have been removed.
const LONGEST_PATIENCE_MS = 64_000;
const MOST_HELD = 500; // the longest list of pairs that the node accepts

export class Ballots {
  waiting = []; // ballots that await a vote, of which the first is the one to show
  voted = []; // the latest ballots that were voted on, kept for undo
  done; // the rater's votes, saved or not
  total; // the ballots in a study, or null
  trouble = ""; // why no more have come
  refusal = ""; // why this rater may not go on, such as a closed study
  #wanted;
  #task;
  #outbox;
  #changed;
  #changes = 0; // votes and undos so far
  #undone = new Set(); // the pairs whose votes were taken back since ballots were last requested
  #filling = false;
  #exhausted = false; // whether the node has none left to offer
  #confirmedAt = Date.now();

  // `wanted` is { rater, modality, study }, as the node takes it.
  constructor(wanted, { done, total }, outbox, changed) {
    [this.#wanted, this.#outbox, this.#changed] = [wanted, outbox, changed];
    this.#task = wanted.study ?? wanted.modality;
    this.total = total;
    this.done = Math.min(total ?? Infinity, done + this.#unsent.filter(({ method }) => method === "PUT").length);
  }

  get trusted() {
    return !this.refusal && Date.now() - this.#confirmedAt < TRUST_MS;
  }

  get finished() {
    return this.#exhausted && !this.waiting.length && !this.refusal && this.done >= (this.total ?? 0);
  }

  get #unsent() {
    return this.#outbox.entries.filter(({ task, body }) => task === this.#task && body.rater === this.#wanted.rater);
  }

  start() {
    this.#fill();
    this.#watch();
  }

  vote(choice) {
    const ballot = this.waiting.shift();
    // The stamp tells this vote from any other on the same ballot, in whatever order they reach the node.
    const bytes = crypto.getRandomValues(new Uint8Array(12));
    ballot.stamp = `t${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
    if (this.voted.push(ballot) > UNDO_DEPTH) this.voted.shift();
    this.#send("PUT", ballot, { left: ballot.left, choice });
    this.#fill();
  }

  undo() {
    if (!this.voted.length) return;
    this.waiting.unshift(this.voted.pop());
    this.#undone.add(this.waiting[0].pair);
    this.#send("DELETE", this.waiting[0], {});
  }

  #send(method, { id, pair, stamp }, more) {
    this.done += method === "PUT" ? 1 : -1;
    this.#changes += 1;
    this.#outbox.add({ method, ballot: id, task: this.#task, body: { rater: this.#wanted.rater, pair, stamp, ...more } });
  }

  async #fill() {
    if (this.#filling) return;
    this.#filling = true;
    let patienceMs = PATIENCE_MS;
    while (this.waiting.length <= AHEAD / 2 && !this.refusal) {
      try {
        const offered = await this.#fetch(patienceMs);
        [this.trouble, this.#exhausted] = ["", !offered];
        if (!offered) break;
      } catch (error) {
        // A slow link may need longer than a good one, however often it is tried.
        patienceMs = Math.min(2 * patienceMs, LONGEST_PATIENCE_MS);
        this.trouble = error.message;
        this.#changed();
        await pause(RETRY_MS);
      }
    }
    [this.#filling, this.trouble] = [false, ""];
    this.#changed();
  }

  // Adds ballots to those waiting, and returns how many the node offered.
  async #fetch(patienceMs) {
    const held = [...this.waiting, ...this.#unsent.map(({ body }) => body)].map(({ pair }) => pair);
    this.#undone.clear();
    const wanted = { ...this.#wanted, count: AHEAD, waiting: held.slice(0, MOST_HELD) };
    const offered = await call("POST", "/rank/ballots", wanted, patienceMs);
    // One ballot loads at a time, which leaves the browser some of its six connections for votes.
    for (const ballot of offered) {
      const load = (id) => id && request(`/rank/images/${id}.png`, {}, decodeImage, patienceMs);
      const images = await Promise.all([ballot.left, ballot.right, ballot.reference].map(load));
      // An undo may have brought the pair back since the request was sent, and it may have been voted on again.
      if (this.#undone.has(ballot.pair)) continue;
      this.waiting.push({ ...ballot, images });
      this.trouble = "";
      this.#changed();
    }
    return offered.length;
  }

  async #watch() {
    for (;;) {
      await pause(CHECK_MS);
      const [askedAt, changes, settled] = [Date.now(), this.#changes, !this.#unsent.length];
      const pairs = [...this.waiting, ...this.voted].map(({ pair }) => pair);
      try {
        const { removed, done, total } = await call("POST", "/rank/progress", { ...this.#wanted, pairs });
        this.#keep(({ pair }) => !removed.includes(pair));
        [this.#confirmedAt, this.refusal, this.total] = [askedAt, "", total];
        // The node's count is the whole count only if no vote was on its way.
        if (settled && changes === this.#changes) this.done = done;
        this.#fill();
      } catch (error) {
        // Any other error is an outage, which `trusted` answers if it lasts.
        if (error instanceof Refused) {
          this.refusal = error.message;
          this.#keep(() => false);
        }
      }
      this.#changed();
    }
  }

  #keep(test) {
    [this.waiting, this.voted] = [this.waiting.filter(test), this.voted.filter(test)];
  }
}
