import { entryKey, type MessageId } from './message-id.js';

/** Each pass looks at every entry, so passes are kept this far apart. */
const PASS_GAP_MS = 50;

interface Entry {
  readonly id: MessageId;
  /** By batch index. */
  readonly dueMs: Map<number, number>;
}

/** One partition's negative acks and ack time-outs, under one timer. */
export class Redeliveries {
  readonly #entries = new Map<string, Entry>();
  #timer: NodeJS.Timeout | undefined;
  #timerDueMs = Infinity;

  /** `onDue` gets one id for each entry, since a broker delivers whole entries. */
  constructor(private readonly onDue: (ids: MessageId[]) => void) {}

  schedule(id: MessageId, delayMs: number): void {
    const key = entryKey(id);
    const entry = this.#entries.get(key) ?? { id, dueMs: new Map<number, number>() };
    const dueMs = performance.now() + delayMs;
    entry.dueMs.set(id.batchIndex, dueMs);
    this.#entries.set(key, entry);
    this.#wakeAt(dueMs);
  }

  cancel(id: MessageId): void {
    if (this.#entries.size === 0) return;
    const key = entryKey(id);
    const members = this.#entries.get(key)?.dueMs;
    members?.delete(id.batchIndex);
    if (members?.size === 0) this.#entries.delete(key);
  }

  cancelUpTo(last: MessageId): void {
    const lastKey = entryKey(last);
    for (const [key, { id, dueMs }] of this.#entries) {
      if (key === lastKey) for (const index of dueMs.keys()) if (index <= last.batchIndex) dueMs.delete(index);
      if (key === lastKey ? dueMs.size === 0 : id.compare(last) < 0) this.#entries.delete(key);
    }
  }

  clear(): void {
    this.#entries.clear();
    clearTimeout(this.#timer);
    this.#timerDueMs = Infinity;
  }

  #wakeAt(dueMs: number): void {
    if (dueMs >= this.#timerDueMs) return;
    clearTimeout(this.#timer);
    this.#timerDueMs = dueMs;
    this.#timer = setTimeout(this.#pass, Math.max(1, dueMs - performance.now()));
  }

  readonly #pass = (): void => {
    const nowMs = performance.now();
    const due: MessageId[] = [];
    let nextMs = Infinity;
    for (const [key, entry] of this.#entries) {
      let dueMs = Infinity;
      for (const memberDueMs of entry.dueMs.values()) dueMs = Math.min(dueMs, memberDueMs);
      if (dueMs > nowMs) nextMs = Math.min(nextMs, dueMs);
      else if (this.#entries.delete(key)) due.push(entry.id);
    }
    this.#timerDueMs = Infinity;
    this.#wakeAt(Math.max(nextMs, nowMs + PASS_GAP_MS));
    if (due.length > 0) this.onDue(due);
  };
}
