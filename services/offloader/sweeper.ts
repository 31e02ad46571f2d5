import { countRemovedBy, removeOlderGapLists } from '../../lib/archive/gap-lists.js';
import { attemptOf, headName, SEGMENT_SUFFIX, startOffsetOf } from '../../lib/archive/keys.js';
import { gapAt, gapsFromRecords } from '../../lib/log/gaps.js';
import { positionFromRecord } from '../../lib/log/position.js';
import type { Mirror } from '../../lib/metadata/mirror.js';
import { listSegments } from '../../lib/metadata/segments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';
import type { Attempt } from '../../proto/generated/geminga/Attempt.js';
import type { AttemptsRecord } from '../../proto/generated/geminga/AttemptsRecord.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import type { Life } from './catalog.js';
import { abortUploads, namesLeadingTo, removeAttempt } from './leftovers.js';
import type { Parts } from './parts.js';
import { WorkQueue, type Worker } from './work-queue.js';

const PARALLEL_TOPICS = 4;
/** A writer that seems dead may be frozen, and write later. Its attempt is swept again and again for this long. */
export const WATCH_MS = 24 * 3_600_000;
/** The wait for the next sweep, as a share of the attempt's age. */
const INTERVAL_SHARE = 1 / 4;
const INTERVAL_MS_MIN = 500;

/** A change to the segment wakes the life sooner, unless the watch is broken then. */
const OPEN_RECHECK_MS = 600_000;

const idOf = ({ name, activeAtMs }: Attempt): string => `${name} ${activeAtMs}`;
const isHead = (name: string): boolean => name === headName(attemptOf(name));

/** Whether the root has gone past the attempt. That is for good, so it holds even if the root is out of date. */
function isDecided(name: string, { end, gaps, prunedEntries }: ArchiveRoot): boolean {
  const offset = startOffsetOf(name);
  if (offset === undefined) return countRemovedBy(name) <= prunedEntries;
  return offset < positionFromRecord(end).offset || gapAt(gapsFromRecords(gaps), offset) !== undefined;
}

/** Removes what recorded attempts have left in the bucket, once no root can come to need it. Time only says when to look. */
export class Sweeper implements Worker {
  readonly #queue: WorkQueue;
  /** When each life's attempts are next to be swept, by `idOf`. One that is not here is due. */
  readonly #schedules = new Map<number, Map<string, number>>();

  constructor(
    private readonly parts: Parts,
    private readonly records: Mirror<AttemptsRecord>,
  ) {
    this.#queue = new WorkQueue(parts, PARALLEL_TOPICS, this);
    const wakeAll = (): void => {
      this.#schedules.clear();
      for (const { value } of records.rows()) this.#queue.wake(value.origin);
    };
    records.onChange((name, row) => {
      if (row) this.#queue.wake(row.value.origin);
      else this.#schedules.delete(Number(name));
    });
    parts.segments.follow((origin) => {
      if (records.get(stampName(origin))) this.#queue.wake(origin);
    });
    // A frozen writer that wakes, or dies at last, shows in the list.
    parts.shares.nodes.onChange(wakeAll);
    wakeAll();
  }

  stop(): Promise<void> {
    return this.#queue.stop();
  }

  hasWork(origin: number): boolean {
    return this.records.get(stampName(origin)) !== undefined;
  }

  async step(origin: number): Promise<number | undefined> {
    await this.parts.reconciled;
    const record = this.records.get(stampName(origin))?.value;
    if (!record) return undefined;
    const attempts = await this.#withoutOpen(record);
    if (attempts.length === 0) return OPEN_RECHECK_MS;
    const nowMs = Date.now();
    const dueMsOf = (attempt: Attempt): number => this.#schedules.get(origin)?.get(idOf(attempt)) ?? 0;
    const due = attempts.filter((attempt) => dueMsOf(attempt) <= nowMs);
    if (due.length === 0) return Math.min(...attempts.map(dueMsOf)) - nowMs;

    const life = this.parts.catalog.lifeOf(record);
    const swept = await this.#sweep(life, due);
    const nextMsOf = (attempt: Attempt): number =>
      nowMs + Math.max(INTERVAL_MS_MIN, attempt.activeAtMs && (nowMs - attempt.activeAtMs) * INTERVAL_SHARE);
    const schedule = attempts.map((one) => [idOf(one), (due.includes(one) ? nextMsOf : dueMsOf)(one)] as const);
    if (this.records.get(stampName(origin))) this.#schedules.set(origin, new Map(schedule));

    const over = swept.filter(({ activeAtMs }) => nowMs - activeAtMs > WATCH_MS).map(idOf);
    if (over.length > 0)
      await this.parts.attempts.change(life, (all) => all.filter((one) => !over.includes(idOf(one))));
    // Last, so that credentials which may not list uploads hold up nothing else.
    const names = swept.map(({ name }) => name).filter((name) => !isHead(name));
    if (names.length > 0) await abortUploads(this.parts.store, life.folder, names);
    return 0;
  }

  failed(origin: number, error: unknown): void {
    const topic = this.records.get(stampName(origin))?.value.topic;
    this.parts.logger.warn(
      { topic, origin },
      `cannot clear up after an upload, and will try again: ${messageOf(error)}`,
    );
  }

  /** A writer may be at work: on a segment that is not offloaded yet, or mending one that is still on the bookies. */
  async #withoutOpen({ origin, attempts }: AttemptsRecord): Promise<Attempt[]> {
    const { region, segments } = this.parts;
    const isMend = (name: string): boolean => name.endsWith(SEGMENT_SUFFIX);
    const onBookies = attempts.some(({ name }) => isMend(name)) ? await listSegments(region, origin) : [];
    return attempts.filter(({ name }) => {
      const isWritten = ({ start, sealedAtMs }: SegmentRecord): boolean =>
        sealedAtMs > 0 && positionFromRecord(start).offset === startOffsetOf(name);
      return isMend(name)
        ? !onBookies.some(({ value }) => isWritten(value))
        : !segments.oldestWaiting(origin, isWritten);
    });
  }

  /** Resolves to those that were decided. It goes by the manifest, as a commit that seemed to fail may have been applied. */
  async #sweep(life: Life, due: Attempt[]): Promise<Attempt[]> {
    const { region, store, catalog, marker } = this.parts;
    const name = stampName(life.origin);
    // The attempt that a segment's change woke us for has usually left the record in the same transaction.
    const recorded = (await this.records.refresh(name))?.value.attempts.map(idOf) ?? [];
    const attempts = due.filter((attempt) => recorded.includes(idOf(attempt)));
    if (attempts.length === 0 || (await region.trash.get(name))) return [];
    const root = (await region.archives.get(name))?.value;
    const decided = attempts.filter((attempt) => !root || isDecided(attempt.name, root));
    if (decided.length === 0 || !(root ?? (await this.#isDeleted(name)))) return [];

    await marker.check();
    for (const { name: attempt } of decided) {
      const offset = startOffsetOf(attempt);
      if (isHead(attempt)) await store.remove(life.folder + attempt);
      else if (offset === undefined && root) await removeOlderGapLists(store, life.folder);
      else await removeAttempt(store, life, attemptOf(attempt), await namesLeadingTo(catalog, life, root, offset ?? 0));
    }
    return decided;
  }

  /** A life with an attempt has had a segment, and one that lives on has a root by the time that goes. */
  async #isDeleted(name: string): Promise<boolean> {
    const { region } = this.parts;
    return !(await region.segments.first(`${name}/`)) && !(await region.archives.get(name)) && region.isStoreOurs();
  }
}
