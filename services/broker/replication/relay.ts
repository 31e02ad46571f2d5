import { sequenceIn, type Vector } from '../../../lib/log/vector.js';

/** How long a third region has to send a peer its own entries. A peer counts it as heard from for as long. */
export const RELAY_AFTER_MS = 3000;

/**
 * Decides when a peer is sent the entries of third regions: once it has lacked them for a while, and gets none from
 * there. That takes no knowledge of which link or region has failed, and a wrong guess costs only bandwidth.
 */
export class Relay {
  /** By origin: a sequence that was held here and not there, and since when. */
  readonly #lacked = new Map<number, { readonly sequence: number; readonly sinceMs: number }>();
  /** By origin: until when it is relayed, unless a reply says more. */
  readonly #untilMs = new Map<number, number>();

  get isOn(): boolean {
    return this.#untilMs.size > 0;
  }

  relays(origin: number): boolean {
    const untilMs = this.#untilMs.get(origin);
    return untilMs !== undefined && (performance.now() < untilMs || !this.#untilMs.delete(origin));
  }

  /** For each origin of a third region, after each reply. Says whether its relaying has just begun. */
  judge(origin: number, held: Vector, peerVector: Vector, isHeard: boolean): boolean {
    const nowMs = performance.now();
    const peerSequence = sequenceIn(peerVector, origin);
    const lacked = this.#lacked.get(origin);
    const isStillLacked = lacked !== undefined && lacked.sequence > peerSequence;
    if (!isStillLacked) {
      const sequence = sequenceIn(held, origin);
      if (sequence > peerSequence) this.#lacked.set(origin, { sequence, sinceMs: nowMs });
      else this.#lacked.delete(origin);
    }
    const wasRelayed = this.relays(origin);
    const isRelayed = !isHeard && (wasRelayed || (isStillLacked && nowMs - lacked.sinceMs >= RELAY_AFTER_MS));
    if (isRelayed) this.#untilMs.set(origin, nowMs + RELAY_AFTER_MS);
    else this.#untilMs.delete(origin);
    return isRelayed && !wasRelayed;
  }
}
