/** A value for some of the entries of a log, by origin and sequence. */
export class SequenceMap<Value> {
  readonly #byOrigin = new Map<number, Map<number, Value>>();

  get size(): number {
    let size = 0;
    for (const values of this.#byOrigin.values()) size += values.size;
    return size;
  }

  get(origin: number, sequence: number): Value | undefined {
    return this.#byOrigin.get(origin)?.get(sequence);
  }

  set(origin: number, sequence: number, value: Value): void {
    this.#byOrigin.set(origin, (this.#byOrigin.get(origin) ?? new Map<number, Value>()).set(sequence, value));
  }

  /** Takes a half-open range. */
  delete(origin: number, firstSequence: number, endSequence: number): void {
    const values = this.#byOrigin.get(origin);
    if (values && values.size < endSequence - firstSequence) {
      for (const sequence of values.keys())
        if (sequence >= firstSequence && sequence < endSequence) values.delete(sequence);
    } else if (values) {
      for (let sequence = firstSequence; sequence < endSequence; sequence++) values.delete(sequence);
    }
  }

  *entries(): Generator<[origin: number, sequence: number, value: Value]> {
    for (const [origin, values] of this.#byOrigin)
      for (const [sequence, value] of values) yield [origin, sequence, value];
  }
}
