import { removeFolder } from '../../lib/archive/store.js';
import type { Mirror } from '../../lib/metadata/mirror.js';
import { dropAllSegments } from '../../lib/metadata/segments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { commit } from '../../lib/metadata/store.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { TrashRecord } from '../../proto/generated/geminga/TrashRecord.js';
import type { Parts } from './parts.js';
import { WorkQueue } from './work-queue.js';

const PARALLEL_TOPICS = 4;

/** Removes what deleted topics leave. Ledgers have a queue of their own, so a bucket that hangs holds up no disk. */
export class TrashCollector {
  readonly #ledgerQueue: WorkQueue;
  readonly #objectQueue: WorkQueue;

  constructor(
    private readonly parts: Parts,
    private readonly trash: Mirror<TrashRecord>,
  ) {
    const failed = (origin: number, error: unknown): void => {
      const topic = trash.get(stampName(origin))?.value.topic;
      parts.logger.warn({ topic, origin }, `cannot remove a deleted topic, and will try again: ${messageOf(error)}`);
    };
    this.#ledgerQueue = new WorkQueue(PARALLEL_TOPICS, { step: (origin) => this.#removeLedgers(origin), failed });
    this.#objectQueue = new WorkQueue(PARALLEL_TOPICS, { step: (origin) => this.#removeObjects(origin), failed });
    trash.onChange((_name, row) => {
      if (row) this.#ledgerQueue.wake(row.value.origin);
    });
    for (const row of trash.rows()) this.#ledgerQueue.wake(row.value.origin);
  }

  async stop(): Promise<void> {
    await Promise.all([this.#ledgerQueue.stop(), this.#objectQueue.stop()]);
  }

  /** With its segments gone, no offload of the life can commit. */
  async #removeLedgers(origin: number): Promise<undefined> {
    await this.parts.reconciled;
    await dropAllSegments(this.parts.region, origin);
    this.#objectQueue.wake(origin);
    return undefined;
  }

  async #removeObjects(origin: number): Promise<undefined> {
    const { region, store, marker, catalog, stopping } = this.parts;
    const name = stampName(origin);
    const row = await this.trash.refresh(name);
    if (!row) return undefined;
    if (await marker.check()) await removeFolder(store, catalog.lifeOf(row.value).folder);
    await commit(region.store, { guards: [row], deletes: [row.key, region.archives.key(name)] }, stopping);
    return undefined;
  }
}
