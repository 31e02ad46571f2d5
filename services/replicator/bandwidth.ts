const BURST_MS = 100;
const REFILL_MS = 20;

/**
 * A token bucket that the feeds to one peer share. Nothing waits here: what has come is sent, even on credit, and the
 * brokers hold entries back until that is paid off. So cursors never queue behind entries.
 */
export class Bandwidth {
  readonly #listeners = new Set<() => void>();
  readonly #burstBytes: number;
  #bytes: number;
  #countedAtMs = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly bytesPerSecond: number) {
    this.#bytes = this.#burstBytes = (bytesPerSecond * BURST_MS) / 1000;
  }

  /** Negative while there is a debt. */
  get spareBytes(): number {
    return Math.floor(this.#bytes);
  }

  spend(bytes: number): void {
    this.#bytes -= bytes;
    if (this.#timer) return;
    this.#countedAtMs = performance.now();
    this.#timer = setInterval(this.#refill.bind(this), REFILL_MS).unref();
  }

  /** Returns the way to stop listening. */
  onRefill(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  #refill(): void {
    const nowMs = performance.now();
    this.#bytes = Math.min(this.#burstBytes, this.#bytes + (this.bytesPerSecond * (nowMs - this.#countedAtMs)) / 1000);
    this.#countedAtMs = nowMs;
    if (this.#bytes === this.#burstBytes) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    for (const listener of this.#listeners) listener();
  }
}
