import type { CursorRecord } from '../../../proto/generated/geminga/CursorRecord.js';
import { Cursor, estimateRecordBytes } from '../cursors/cursor.js';

/** Cursor changes that wait their turn, merged so that a slow link holds no more than the cursors themselves. */
export class CursorStream {
  readonly #changes = new Map<string, Cursor>();

  /** Starts with the given records. */
  constructor(private readonly records: CursorRecord[] = []) {}

  get size(): number {
    return this.#changes.size + this.records.length;
  }

  add(record: CursorRecord): void {
    this.#changes.set(record.name, Cursor.merge(this.#changes.get(record.name), record));
  }

  /** Returns about how many bytes it took. */
  take(into: CursorRecord[], bytesTarget: number): number {
    const { records } = this;
    if (records.length === 0) {
      for (const changes of this.#changes.values()) records.push(...changes.toRecords());
      this.#changes.clear();
    }
    let bytes = 0;
    for (const record of records) {
      if (bytes >= bytesTarget) break;
      bytes += estimateRecordBytes(record);
      into.push(record);
    }
    records.splice(0, into.length);
    return bytes;
  }
}
