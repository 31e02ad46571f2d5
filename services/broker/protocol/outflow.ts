/** A connection, as its share of the outflow. */
export interface Outlet {
  /** Since when the operating system has not taken its write. Infinity if none is under way. */
  readonly stalledSinceMs: number;
  /** It was refused an allowance, and may have one now. */
  onAllowance(): void;
  close(cause: string): void;
}

export interface OutflowLimits {
  /** Allowances shrink up to half of this. From here on there are none, and stalled connections are closed. */
  readonly fullBytes: number;
  readonly stallMsMax: number;
}

const LIMITS: OutflowLimits = { fullBytes: 256 << 20, stallMsMax: 5000 };
const ALLOWANCE_BYTES_MAX = 1 << 20;
/** With one more small message, this still fits in one of an outbox's slabs. */
const ALLOWANCE_BYTES_MIN = 48 << 10;

/** The memory that all of a broker's connections hold for clients that have yet to read it. */
export class Outflow {
  #heldBytes = 0;
  readonly #shares = new Map<Outlet, number>();
  readonly #waiting = new Set<Outlet>();
  #relief: NodeJS.Timeout | undefined;

  constructor(private readonly limits = LIMITS) {}

  get heldBytes(): number {
    return this.#heldBytes;
  }

  get isTight(): boolean {
    return this.#heldBytes >= this.limits.fullBytes / 4;
  }

  /** A delivery may be added while the outlet has fewer bytes than this pending. */
  allowanceOf(outlet: Outlet): number {
    const fill = this.#heldBytes / this.limits.fullBytes;
    if (fill < 1) return Math.max(ALLOWANCE_BYTES_MIN, (1 - 2 * fill) * ALLOWANCE_BYTES_MAX);
    this.#waiting.add(outlet);
    this.#relief ??= setTimeout(this.#closeStalled.bind(this), this.limits.stallMsMax / 10).unref();
    return 0;
  }

  hold(outlet: Outlet, bytes: number): void {
    this.#shares.set(outlet, (this.#shares.get(outlet) ?? 0) + bytes);
    this.#heldBytes += bytes;
  }

  release(outlet: Outlet, bytes: number): void {
    const share = this.#shares.get(outlet);
    if (share === undefined) return;
    this.#shares.set(outlet, share - bytes);
    this.#heldBytes -= bytes;
    if (this.#waiting.size > 0) this.#wake();
  }

  /** Releases all that it holds. */
  forget(outlet: Outlet): void {
    this.#waiting.delete(outlet);
    this.#heldBytes -= this.#shares.get(outlet) ?? 0;
    this.#shares.delete(outlet);
    this.#wake();
  }

  /** One that is refused again goes to the back. */
  #wake(): void {
    for (const outlet of this.#waiting) {
      if (this.#heldBytes >= this.limits.fullBytes) return;
      this.#waiting.delete(outlet);
      outlet.onAllowance();
    }
  }

  /** The largest go first, until a quarter is free. What they were sent is delivered again. */
  #closeStalled(): void {
    const { fullBytes, stallMsMax } = this.limits;
    let excessBytes = this.#waiting.size > 0 ? this.#heldBytes - 0.75 * fullBytes : 0;
    const stalled = [...this.#shares].filter(([outlet]) => performance.now() - outlet.stalledSinceMs > stallMsMax);
    for (const [outlet, bytes] of stalled.sort(([, one], [, other]) => other - one)) {
      if (excessBytes <= 0) break;
      excessBytes -= bytes;
      outlet.close(`it has stopped reading, and others need the ${bytes} bytes that are held for it`);
    }
    if (this.#waiting.size > 0) this.#relief?.refresh();
    else this.#relief = undefined;
  }
}
