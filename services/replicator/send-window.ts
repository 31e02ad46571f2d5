interface Sent {
  readonly sentAtMs: number;
  readonly bytes: number;
  /** What was under way then, with itself. */
  readonly queueBytes: number;
}

const WINDOW_BYTES_MIN = 512 << 10;
export const WINDOW_BYTES_MAX = 32 << 20;
const QUEUE_MS = 150;
const HALF_LIFE_MS = 1000;

function horizonFor(pathMs: number): number {
  return 1.5 * pathMs + QUEUE_MS;
}

/**
 * How many bytes of entries one feed should have under way: as many as were answered within the last horizon, which is
 * somewhat longer than the quickest answer. So the window grows until answers take that long, and no further: the link
 * is full, and what joins its queue, be it in a router or in the peer's broker, waits for a bounded time.
 */
export class SendWindow {
  inFlightBytes = 0;
  readonly #inFlight = new Map<number, Sent>();
  /** Those within the horizon, summed by the millisecond. */
  readonly #answered: { readonly atMs: number; bytes: number }[] = [];
  #answeredBytes = 0;
  #horizonMs = Infinity;
  #bytes = WINDOW_BYTES_MIN;
  #sizedAtMs = 0;

  get bytes(): number {
    return Math.round(this.#bytes);
  }

  onSent(serial: number, bytes: number, nowMs: number): void {
    this.inFlightBytes += bytes;
    this.#inFlight.set(serial, { sentAtMs: nowMs, bytes, queueBytes: this.inFlightBytes });
  }

  onReply(serial: number, nowMs: number): void {
    const sent = this.#inFlight.get(serial);
    if (!sent) return;
    this.#inFlight.delete(serial);
    this.inFlightBytes -= sent.bytes;
    const tookMs = nowMs - sent.sentAtMs;
    this.#horizonMs = Math.min(this.#horizonMs, horizonFor(tookMs));
    this.#count(sent.bytes, nowMs);
    // What no queue of our making explains is the path's own delay, which may have grown.
    if (sent.queueBytes <= WINDOW_BYTES_MIN) this.#horizonMs = Math.max(this.#horizonMs, 1.25 * tookMs);
    else if (sent.queueBytes <= this.#answeredBytes) {
      this.#horizonMs = Math.max(this.#horizonMs, horizonFor(tookMs - this.#horizonMs));
    }
    // It shrinks slowly, so that one late answer does not hold back a steady load.
    const kept = this.#bytes * 0.5 ** ((nowMs - this.#sizedAtMs) / HALF_LIFE_MS);
    this.#bytes = Math.min(WINDOW_BYTES_MAX, Math.max(WINDOW_BYTES_MIN, kept, this.#answeredBytes));
    this.#sizedAtMs = nowMs;
  }

  #count(bytes: number, nowMs: number): void {
    const last = this.#answered.at(-1);
    if (last && nowMs - last.atMs < 1) last.bytes += bytes;
    else this.#answered.push({ atMs: nowMs, bytes });
    this.#answeredBytes += bytes;
    for (let first = this.#answered[0]; first && first.atMs < nowMs - this.#horizonMs; first = this.#answered[0]) {
      this.#answeredBytes -= first.bytes;
      this.#answered.shift();
    }
  }
}
