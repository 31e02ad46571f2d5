const BURST_SEALS = 100;
const QUIET_MS = 2000;
const HOLD_MS_MAX = 30_000;

/**
 * A broker that takes over seals a ledger for each topic, while their clients wait. Uploading those at once would
 * take the bookies' and etcd's time from it, so uploads wait for a burst of seals to end, though not for long.
 */
export class SealBursts {
  #count = 0;
  #countedFromMs = -Infinity;
  #startedAtMs = -Infinity;
  #endsAtMs = -Infinity;

  noteSeal(nowMs: number): void {
    if (nowMs - this.#countedFromMs > QUIET_MS) [this.#count, this.#countedFromMs] = [0, nowMs];
    if (++this.#count < BURST_SEALS) return;
    // Bursts that keep coming must leave the uploads half of the time.
    if (nowMs > this.#endsAtMs && nowMs - this.#startedAtMs > 2 * HOLD_MS_MAX) this.#startedAtMs = nowMs;
    this.#endsAtMs = nowMs + QUIET_MS;
  }

  /** The clients still wait while their topics get new ledgers. That prolongs a burst, and starts none. */
  noteOpening(nowMs: number): void {
    if (nowMs <= this.#endsAtMs) this.noteSeal(nowMs);
  }

  waitMs(nowMs: number): number {
    return Math.max(0, Math.min(this.#endsAtMs, this.#startedAtMs + HOLD_MS_MAX) - nowMs);
  }
}
