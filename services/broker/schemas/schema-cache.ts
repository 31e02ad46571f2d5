import { LRUCache } from 'lru-cache';
import type { SchemaBody } from '../../../proto/generated/geminga/SchemaBody.js';
import type { SchemaEntry } from '../../../proto/generated/geminga/SchemaEntry.js';
import type { SchemaHistory } from '../../../proto/generated/geminga/SchemaHistory.js';
import type { SchemaStore } from '../../../lib/metadata/schema-store.js';
import { MetadataUnavailableError } from '../../../lib/metadata/store.js';
import { BrokerError } from '../errors.js';

const HISTORY_BYTES_MAX = 8 << 20;
const BODY_BYTES_MAX = 32 << 20;
const OBJECT_BYTES = 128;

/** Spares the store the reading of bodies, and stands in for it while it is down. */
export class SchemaCache {
  readonly #histories = new LRUCache<string, SchemaHistory>({
    maxSize: HISTORY_BYTES_MAX,
    sizeCalculation: ({ entries }, path) => path.length + OBJECT_BYTES * (2 + entries.length),
  });
  readonly #bodies = new LRUCache<string, SchemaBody>({ maxSize: BODY_BYTES_MAX });

  constructor(private readonly store: SchemaStore) {}

  /** As it is now, or else as it was last seen. */
  async history(path: string): Promise<SchemaHistory> {
    try {
      return this.noteHistory(path, await this.store.history(path));
    } catch (error) {
      const known = this.#histories.get(path);
      if (known && error instanceof MetadataUnavailableError) return known;
      throw error;
    }
  }

  noteHistory(path: string, history: SchemaHistory): SchemaHistory {
    this.#histories.set(path, history);
    return history;
  }

  async body(path: string, entry: SchemaEntry): Promise<SchemaBody> {
    // With the time, since a schema that is deleted and registered again may have other properties.
    const key = `${path}/${entry.version}/${entry.timeMs}`;
    const known = this.#bodies.get(key);
    if (known) return known;
    const stored = await this.store.body(path, entry.version);
    if (!stored) throw new BrokerError('tryAgain', `the schemas of ${path} have just been deleted`);
    // A copy, which does not keep alive the pooled buffer that it was cut from.
    const body = { ...stored, data: Buffer.from(new Uint8Array(stored.data).buffer) };
    this.#bodies.set(key, body, { size: key.length + entry.sizeBytes + OBJECT_BYTES * (3 + body.properties.length) });
    return body;
  }
}
