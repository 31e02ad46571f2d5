import { deferred, within } from '../../lib/runtime/async.js';

/** How long a broker that loads nothing may hold up the waking of topics on the others. */
const PATIENCE_MS = 10_000;

/** Names topics to one broker, no faster than it loads them. */
export class WakeLine {
  /** A broker of an earlier release gives none, and takes any number. */
  #credit = Infinity;
  #sentCount = 0;
  #changed = deferred<true>();
  #isStalled = false;
  #isClosed = false;

  constructor(
    private readonly send: (paths: string[]) => void,
    /** Topics were passed over, and the broker takes some again. */
    private readonly onResumed: () => void,
    private readonly onClosed: () => void,
  ) {}

  /** False if some were passed over. */
  async wake(paths: readonly string[]): Promise<boolean> {
    for (let from = 0; from < paths.length;) {
      if (this.#isClosed || this.#isStalled) return false;
      const some = paths.slice(from, from + this.#credit - this.#sentCount);
      from += some.length;
      this.#sentCount += some.length;
      if (some.length > 0) this.send(some);
      else if (!(await within(PATIENCE_MS, this.#changed.promise))) this.#isStalled = true;
    }
    return true;
  }

  /** For each frame of the feed. */
  noteCredit(credit: number | undefined): void {
    if (credit === undefined) return;
    this.#credit = Math.max(credit, this.#sentCount);
    this.#changed.resolve(true);
    this.#changed = deferred();
    if (!this.#isStalled) return;
    this.#isStalled = false;
    this.onResumed();
  }

  close(): void {
    this.#isClosed = true;
    this.#changed.resolve(true);
    this.onClosed();
  }
}
