/** Past this, a further chunk is given back by itself. */
const HELD_CHUNKS_MAX = 50_000;

/**
 * Which message each of a consumer's unacknowledged chunks belongs to. A message comes again whole or not at all, since a
 * client drops a stray chunk, and may acknowledge it. The C++ and Python clients give back only the last one.
 */
export class HeldChunks {
  readonly #uuids = new Map<number, string>();

  add(offset: number, uuid: string): void {
    if (this.#uuids.size < HELD_CHUNKS_MAX) this.#uuids.set(offset, uuid);
  }

  remove(offset: number): void {
    this.#uuids.delete(offset);
  }

  removeBefore(endOffset: number): void {
    for (const offset of this.#uuids.keys()) if (offset < endOffset) this.#uuids.delete(offset);
  }

  /** Every chunk of the messages that have one among the offsets. */
  ofMessagesAt(offsets: readonly number[]): number[] {
    const named = new Set(offsets.flatMap((offset) => this.#uuids.get(offset) ?? []));
    return named.size === 0 ? [] : [...this.#uuids].filter(([, uuid]) => named.has(uuid)).map(([offset]) => offset);
  }
}
