import { positionFromRecord } from '../../lib/log/position.js';
import type { Mirror } from '../../lib/metadata/mirror.js';
import { dropSegment } from '../../lib/metadata/segments.js';
import { OFFLOAD_DELETION_LAG_MS_DEFAULT, settingValue } from '../../lib/metadata/settings.js';
import type { Row } from '../../lib/metadata/table.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { SettingRecord } from '../../proto/generated/geminga/SettingRecord.js';
import type { Parts } from './parts.js';
import { tidySegment } from './tidy.js';
import { WorkQueue, type Worker } from './work-queue.js';

const PARALLEL_TOPICS = 8;

/** A negative lag keeps the bookies' copy for good, as in Pulsar. */
function remainingLagMs(offloadedAtMs: number, namespace: Row<SettingRecord> | undefined): number {
  const lagMs = settingValue('namespaces', namespace?.value)?.offloadDeletionLagMs ?? OFFLOAD_DELETION_LAG_MS_DEFAULT;
  if (lagMs === 0) return 0;
  return lagMs < 0 ? Infinity : offloadedAtMs + lagMs - Date.now();
}

/** Takes offloaded segments off the bookies, oldest first, once their namespace's deletion lag has passed. */
export class SegmentDropper implements Worker {
  readonly #queue = new WorkQueue(PARALLEL_TOPICS, this);

  constructor(
    private readonly parts: Parts,
    /** By `tenant/namespace`. */
    private readonly namespaces: Mirror<SettingRecord>,
  ) {
    const { segments } = parts;
    segments.follow((origin) => {
      this.#queue.wake(origin);
    });
    // A step for a life that the change does not concern asks nothing of the store or the bucket.
    namespaces.onChange(() => {
      for (const origin of segments.origins()) this.#queue.wake(origin);
    });
  }

  stop(): Promise<void> {
    return this.#queue.stop();
  }

  async step(origin: number): Promise<number | undefined> {
    const { region, store, catalog, segments } = this.parts;
    await this.parts.reconciled;
    const segment = segments.oldest(origin);
    if (!segment?.value.offloadedAtMs) return undefined;
    const { offloadedAtMs, start } = segment.value;
    const life = catalog.lifeOf(segment.value);
    const { namespace } = life.topic;
    const waitMs = remainingLagMs(offloadedAtMs, this.namespaces.get(namespace));
    if (waitMs > 0) return waitMs;

    try {
      // The segment's record is the last reminder to tidy, and its ledger the last copy if the object has gone.
      if (!(await tidySegment(store, catalog, life, positionFromRecord(start).offset))) {
        throw new Error(`the archive of ${life.topic.full} does not list ledger ${segment.value.ledgerId}`);
      }
    } catch (error) {
      if (await segments.refresh(segment)) throw error;
      return 0;
    }
    if (remainingLagMs(offloadedAtMs, await this.namespaces.refresh(namespace)) <= 0)
      await dropSegment(region, segment);
    await segments.refresh(segment);
    return 0;
  }

  failed(origin: number, error: unknown): void {
    const topic = this.parts.segments.oldest(origin)?.value.topic;
    this.parts.logger.warn({ topic, origin }, `keeping an offloaded ledger on the bookies: ${messageOf(error)}`);
  }
}
