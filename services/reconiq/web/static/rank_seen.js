// Whether the rater can have seen the pair that a click, tap or key would vote on.

// How long a pair must have been on the screen. Our own choice: a double click takes up to 500 ms on Windows.
const LOOK_MS = 600;

export class Look {
  #changed;
  #showing = null;
  #timer;
  #frame;
  seen = null; // the ballot that may be voted on, if any

  constructor(changed) {
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.restart());
  }

  show(ballot) {
    this.#showing = ballot;
    this.restart();
  }

  // The time counts from the frame that paints the pair, and a hidden tab paints none.
  restart() {
    this.seen = null;
    clearTimeout(this.#timer);
    cancelAnimationFrame(this.#frame);
    if (this.#showing && !document.hidden) {
      this.#frame = requestAnimationFrame(() => {
        this.#timer = setTimeout(() => {
          this.seen = this.#showing;
          this.#changed();
        }, LOOK_MS);
      });
    }
    this.#changed();
  }
}
