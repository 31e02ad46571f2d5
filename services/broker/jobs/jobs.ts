import pLimit from 'p-limit';
import type { JobRecord } from '../../../proto/generated/geminga/JobRecord.js';
import { isJournal, JobName, titleOf } from '../../../lib/jobs/names.js';
import type { TopicName } from '../../../lib/log/names.js';
import { Mirror } from '../../../lib/metadata/mirror.js';
import type { Region } from '../../../lib/metadata/region.js';
import { commit, type Transaction } from '../../../lib/metadata/store.js';
import type { InternalTls } from '../../../lib/runtime/internal-tls.js';
import { BrokerError, type RefusalKind } from '../errors.js';
import { Passes } from './passes.js';
import { Workers } from './workers.js';

/** A job's next record, with what else its transaction holds to or writes. */
export interface JobWrite extends Omit<Transaction, 'deletes'> {
  readonly record: JobRecord;
}

export function missingJob(job: JobName): BrokerError {
  return new BrokerError('notFound', `${titleOf(job)} does not exist`);
}

export function existing(job: JobName, record: JobRecord | undefined): JobRecord {
  if (!record) throw missingJob(job);
  return record;
}

export function checkNotDeleted(job: JobName, record: JobRecord | undefined): void {
  if (record?.isBeingDeleted) throw new BrokerError('conflict', `${titleOf(job)} is being deleted`);
}

/** The region's functions, sources and sinks. */
export class Jobs {
  /** A broker's own writes take turns, so that each counts those before it against the bounds. */
  readonly #inTurn = pLimit(1);

  private constructor(
    private readonly region: Region,
    readonly records: Mirror<JobRecord>,
    readonly passes: Passes,
    readonly workers: Workers,
  ) {}

  static async open(region: Region, tls: InternalTls | undefined, signal: AbortSignal): Promise<Jobs> {
    const [records, claims, nodes] = await Promise.all([
      Mirror.open(region.jobs, signal),
      Mirror.open(region.claims, signal),
      Mirror.open(region.nodes('worker'), signal),
    ]);
    return new Jobs(region, records, new Passes(records, claims, signal), new Workers(region, nodes, tls, signal));
  }

  async read(job: JobName): Promise<JobRecord> {
    return existing(job, (await this.region.jobs.get(job.path))?.value);
  }

  /**
   * For before a topic is ended, or a subscription made or changed, by hand. A journal would lose state with no sign of
   * it, or keep every record for a subscription that nothing reads.
   */
  async checkHoldsNoState(topic: TopicName, refusal: RefusalKind = 'conflict'): Promise<void> {
    if (!isJournal(topic)) return;
    for await (const { name, value } of this.region.jobs.scan(`${topic.namespace}/`)) {
      const job = JobName.parse(name);
      if (value.isBeingDeleted || !topic.path.startsWith(job.journalPrefix(value.life))) continue;
      throw new BrokerError(
        refusal,
        `${topic.full} holds the state of ${titleOf(job)}: delete the job to be rid of it`,
      );
    }
  }

  /** Compare-and-swap until it holds. `decide` may throw to refuse, or return undefined to leave the job as it is. */
  rewrite(
    job: JobName,
    decide: (current: JobRecord | undefined) => JobWrite | undefined | Promise<JobWrite | undefined>,
  ): Promise<{ before: JobRecord | undefined; after: JobRecord | undefined }> {
    const { store, jobs } = this.region;
    return this.#inTurn(async () => {
      for (;;) {
        const row = await jobs.get(job.path);
        const write = await decide(row?.value);
        if (!write) return { before: row?.value, after: row?.value };
        const { record, guards = [], puts = [] } = write;
        const transaction = {
          guards: [jobs.guard(job.path, row), ...guards],
          puts: [jobs.put(job.path, record), ...puts],
        };
        if ((await commit(store, transaction)) === undefined) continue;
        await this.records.refresh(job.path);
        return { before: row?.value, after: record };
      }
    });
  }
}
