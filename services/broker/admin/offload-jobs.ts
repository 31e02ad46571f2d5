import { LRUCache } from 'lru-cache';
import { positionFromRecord } from '../../../lib/log/position.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import type { EntryId } from '../topic/message-ids.js';
import type { Topic } from '../topic/topic.js';
import { entryIdToJson } from './message-id-json.js';

interface Job {
  status: 'NOT_RUN' | 'RUNNING' | 'SUCCESS' | 'ERROR';
  lastError: string;
}

const JOBS_MAX = 10_000;

/** Offloads that were asked for. Sealing is all that it takes; the rest is waiting, so as to report the outcome. */
export class OffloadJobs {
  readonly #byOrigin = new LRUCache<number, Job>({ max: JOBS_MAX });

  constructor(private readonly parts: BrokerParts) {}

  /** Offloads every ledger that holds an entry up to this one. */
  async start(topic: Topic, through: EntryId): Promise<void> {
    const { offloaders } = this.parts;
    if (!offloaders.isAnyRunning) throw new BrokerError('notAllowed', 'no offloader is running in this region');
    const endOffset = Math.min((await topic.ids.requireStartOf(through)) + 1, topic.reader.endOffset);
    if (this.#byOrigin.get(topic.life.origin)?.status === 'RUNNING') {
      throw new BrokerError('conflict', `${topic.name.full} is being offloaded already`);
    }
    const job: Job = { status: 'RUNNING', lastError: '' };
    this.#byOrigin.set(topic.life.origin, job);
    void topic.log
      .sealThrough(endOffset)
      .then(() => offloaders.offload(topic.life, endOffset))
      .then(
        () => (job.status = 'SUCCESS'),
        (error: unknown) => Object.assign(job, { status: 'ERROR', lastError: messageOf(error) }),
      );
  }

  async describe(topic: Topic): Promise<object> {
    const job = { status: 'NOT_RUN', lastError: '', ...this.#byOrigin.get(topic.life.origin) };
    const root = (await this.parts.region.archives.get(stampName(topic.life.origin)))?.value;
    const first = {
      stamp: Math.max(root?.lastLedgerId ?? 0, topic.life.origin),
      offset: topic.reader.heldFrom(positionFromRecord(root?.end).offset),
    };
    return { ...job, firstUnoffloadedMessage: entryIdToJson(first, topic.name.partition) };
  }
}
