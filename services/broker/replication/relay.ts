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
  /** By region: until when it is relayed, unless a reply says more. All its origins go together, to keep their order. */
  readonly #untilMs = new Map<string, number>();

  get isOn(): boolean {
    return this.#untilMs.size > 0;
  }

  relays(region: string): boolean {
    const untilMs = this.#untilMs.get(region);
    return untilMs !== undefined && (performance.now() < untilMs || !this.#untilMs.delete(region));
  }

  /** For each third region and what is held of it, after each reply. Says whether its relaying has just begun. */
  judge(region: string, held: Vector, peerVector: Vector, isHeard: boolean): boolean {
    const nowMs = performance.now();
    let sinceMs = nowMs;
    for (const [origin, sequence] of held) {
      const peerSequence = sequenceIn(peerVector, origin);
      const lacked = this.#lacked.get(origin);
      if (lacked && lacked.sequence > peerSequence) sinceMs = Math.min(sinceMs, lacked.sinceMs);
      else if (sequence > peerSequence) this.#lacked.set(origin, { sequence, sinceMs: nowMs });
      else this.#lacked.delete(origin);
    }
    const wasRelayed = this.relays(region);
    const isRelayed = !isHeard && (wasRelayed || nowMs - sinceMs >= RELAY_AFTER_MS);
    if (isRelayed) this.#untilMs.set(region, nowMs + RELAY_AFTER_MS);
    else this.#untilMs.delete(region);
    return isRelayed && !wasRelayed;
  }
}
