import { LRUCache } from 'lru-cache';
import { dropSegment } from '../../lib/metadata/segments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { secureSegment } from './mender.js';
import type { Parts } from './parts.js';
import { MisfitError } from './segment-copy.js';
import { transferLanes, TRANSFERS_AT_ONCE, type Lanes } from './transfer-lanes.js';
import { WorkQueue, type Worker } from './work-queue.js';

const LARGE_AT_ONCE = 8;
const MISFIT_RETRY_MS = 3_600_000;
const MISFITS_MAX = 10_000;

/**
 * Takes offloaded segments off the bookies, oldest first, once their deletion lag has passed. Until then it remembers only
 * a time for each life.
 */
export class SegmentDropper implements Worker {
  readonly #queue: WorkQueue;
  readonly #lanes: Lanes;
  /** Of the lives whose last step failed, for the log. */
  readonly #topics = new LRUCache<number, string>({ max: TRANSFERS_AT_ONCE });
  /** The segments that could not be mended. Each try costs a whole transfer, and waiting seldom helps. */
  readonly #misfits = new LRUCache<string, true>({ max: MISFITS_MAX, ttl: MISFIT_RETRY_MS });

  constructor(private readonly parts: Parts) {
    const { segments, policies, stopping } = parts;
    this.#queue = new WorkQueue(parts, TRANSFERS_AT_ONCE, this);
    this.#lanes = transferLanes(LARGE_AT_ONCE, stopping);
    segments.follow((origin, segment) => {
      if (!segment) this.#queue.noteProgress(origin);
      else if (segment.offloadedAtMs) this.#queue.wakeWithin(origin, policies.dropWaitMs(segment));
    });
    policies.onChange(segments.retell.bind(segments));
  }

  stop(): Promise<void> {
    return this.#queue.stop();
  }

  async step(origin: number): Promise<number | undefined> {
    const { region, catalog, policies } = this.parts;
    await this.parts.reconciled;
    const segment = await region.segments.first(`${stampName(origin)}/`);
    if (!segment?.value.offloadedAtMs) return undefined;
    const waitMs = Math.max(policies.dropWaitMs(segment.value), this.#misfits.getRemainingTTL(segment.name));
    if (waitMs > 0) return waitMs;

    const life = catalog.lifeOf(segment.value);
    try {
      await this.#lanes(segment.value.sizeBytes, () => secureSegment(this.parts, life, segment.value));
    } catch (error) {
      if (error instanceof MisfitError) this.#misfits.set(segment.name, true);
      this.#topics.set(origin, segment.value.topic);
      if (await region.segments.get(segment.name)) throw error;
      return 0;
    }
    await policies.refresh(segment.value);
    if (policies.dropWaitMs(segment.value) <= 0) await dropSegment(region, segment);
    return 0;
  }

  failed(origin: number, error: unknown): void {
    const topic = this.#topics.get(origin);
    this.parts.logger.warn({ topic, origin }, `keeping an offloaded ledger on the bookies: ${messageOf(error)}`);
  }
}
