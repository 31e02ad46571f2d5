import { headName, newAttempt } from '../../lib/archive/keys.js';
import { appendSegment, encodePage, isHeld } from '../../lib/archive/manifest.js';
import { putVerified } from '../../lib/archive/verified-put.js';
import { gapsFromRecords } from '../../lib/log/gaps.js';
import { positionFromRecord } from '../../lib/log/position.js';
import { firstUnoffloadedOffset } from '../../lib/metadata/offload-progress.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { commit } from '../../lib/metadata/store.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { ArchiveRoot } from '../../proto/generated/geminga/ArchiveRoot.js';
import type { ManifestEntry } from '../../proto/generated/geminga/ManifestEntry.js';
import { replacing } from './attempts.js';
import type { Life } from './catalog.js';
import { removeAttempt } from './leftovers.js';
import type { Parts } from './parts.js';
import { copySegment } from './segment-copy.js';
import type { Segment } from './segment-index.js';
import { SealBursts } from './seal-bursts.js';
import { transferLanes, TRANSFERS_AT_ONCE, type Lanes } from './transfer-lanes.js';
import { WorkQueue, type Worker } from './work-queue.js';

const LARGE_AT_ONCE = 4;
/** A scan tells of old seals too. */
const FRESH_MS = 10_000;
const MULTIPART_BYTES_MIN = 5 << 20;

interface Upload {
  /** The attempt's. */
  readonly name: string;
  readonly life: Life;
  readonly segment: Segment;
  /** As it was at the start. */
  readonly root: ArchiveRoot | undefined;
}

/** Moves each life's sealed segments to the bucket, in order. */
export class Uploader implements Worker {
  uploadedBytes = 0;
  failureCount = 0;
  readonly #queue: WorkQueue;
  readonly #lanes: Lanes;
  readonly #bursts = new SealBursts();

  constructor(private readonly parts: Parts) {
    this.#queue = new WorkQueue(parts, TRANSFERS_AT_ONCE, this);
    this.#lanes = transferLanes(LARGE_AT_ONCE, parts.stopping);
    const wake = this.#queue.wake.bind(this.#queue);
    parts.segments.follow((origin, segment) => {
      if (segment && !segment.offloadedAtMs && Date.now() - segment.sealedAtMs < FRESH_MS)
        this.#bursts.noteSeal(performance.now());
      wake(origin);
    });
    parts.segments.followOpen(() => {
      this.#bursts.noteOpening(performance.now());
    });
    parts.policies.onRequest(wake);
    parts.policies.onChange((topicPrefix) => {
      for (const origin of parts.segments.origins(topicPrefix)) wake(origin);
    });
  }

  stop(): Promise<void> {
    return this.#queue.stop();
  }

  hasWork(origin: number): boolean {
    return this.parts.segments.hasWaiting(origin);
  }

  step(origin: number): Promise<number | undefined> {
    return this.#uploadNext(origin).catch((error: unknown) => {
      this.failureCount++;
      if (!this.parts.stopping.aborted) this.parts.policies.reportFailure(origin, messageOf(error));
      throw error;
    });
  }

  failed(origin: number, error: unknown): void {
    const topic = this.parts.segments.oldestWaiting(origin)?.value.topic;
    this.parts.logger.warn({ topic, origin }, `cannot offload, and will try again: ${messageOf(error)}`);
  }

  async #uploadNext(origin: number): Promise<number | undefined> {
    const { region, segments, policies, stopping } = this.parts;
    await this.parts.reconciled;
    // In its place, since every waiting life would otherwise get a step only to be put off.
    for (let heldMs; !stopping.aborted && (heldMs = this.#bursts.waitMs(performance.now())) > 0;)
      await pause(heldMs, stopping);
    const next = segments.oldestWaiting(origin);
    if (!next || stopping.aborted) return undefined;
    const waitMs = policies.uploadWaitMs(next.value);
    if (waitMs > 0) return waitMs;
    const root = (await region.archives.get(stampName(origin)))?.value;
    const startOffset = firstUnoffloadedOffset(root);
    const segment = segments.oldestWaiting(origin, ({ start }) => positionFromRecord(start).offset === startOffset);
    // The index lags, or an earlier segment is not sealed yet. Either way a change will wake this life.
    if (!segment) return undefined;
    await policies.refresh(segment.value);
    const confirmedWaitMs = policies.uploadWaitMs(segment.value);
    if (confirmedWaitMs > 0) return confirmedWaitMs;
    await this.#lanes(segment.value.sizeBytes, () => this.#upload(segment, root));
    return 0;
  }

  async #upload(segment: Segment, root: ArchiveRoot | undefined): Promise<void> {
    const { segments, attempts } = this.parts;
    await this.parts.marker.claim();
    const life = this.parts.catalog.lifeOf(segment.value);
    const upload = { name: newAttempt(firstUnoffloadedOffset(root)), life, segment, root };
    await attempts.note(life, upload.name);
    const entry = await this.#write(upload).catch((error: unknown) => this.#giveUp(upload, error));
    if (entry && !(await this.#commit(upload, entry))) await attempts.note(life, upload.name);
    await segments.refresh(segment);
  }

  async #write({ name, life, segment, root }: Upload): Promise<ManifestEntry> {
    const { store, catalog, shares } = this.parts;
    const gaps = gapsFromRecords(root?.gaps);
    const previousHead = root?.page ? await catalog.page(life, root.page) : [];
    shares.allowFor(segment.value.sizeBytes);
    const entry = { ...(await copySegment(this.parts, life, segment.value, name)), offloadedAtMs: Date.now() };
    const { filled, head } = appendSegment(
      previousHead.filter((listed) => isHeld(listed, gaps)),
      entry,
    );
    for (const page of [...filled, head]) await putVerified(store, life.folder + page.name, [encodePage(page.entries)]);
    shares.noteProgress();
    return entry;
  }

  async #giveUp({ name, life, segment }: Upload, error: unknown): Promise<undefined> {
    const { store, attempts, marker, segments } = this.parts;
    await attempts.note(life, name);
    // A rival's success or a deletion takes ledgers and objects from under an attempt, and is no failure.
    if ((await segments.refresh(segment))?.revision !== segment.revision) return undefined;
    // The sweeper waits for the segment to be decided, and copies must not pile up until then.
    await marker
      .check()
      .then(() => removeAttempt(store, life, name))
      .catch(() => undefined);
    throw error;
  }

  /**
   * Retention changes the root too, which must not cost an upload unless it has removed this very segment.
   * False means only that the commit is not known to have been applied.
   */
  async #commit({ name: attempt, life, segment, root: earlier }: Upload, entry: ManifestEntry): Promise<boolean> {
    const { region, attempts, segments, logger, stopping } = this.parts;
    const name = stampName(life.origin);
    const previousPage = earlier?.page ?? '';
    // A multipart upload whose start was repeated leaves an empty one behind, even if it succeeds.
    const leftovers = [previousPage, entry.blocksBytes > MULTIPART_BYTES_MIN ? attempt : '']
      .filter(Boolean)
      .map((leftover) => ({ name: leftover, activeAtMs: 0 }));
    do {
      const [row, { guards, puts, deletes }] = await Promise.all([
        region.archives.get(name),
        attempts.changing(life, replacing(attempt, ...leftovers)),
      ]);
      const root = row?.value;
      if ((root?.page ?? '') !== previousPage || !isHeld(entry, gapsFromRecords(root?.gaps))) return false;
      const transaction = {
        guards: [region.segments.guard(segment.name, segment), region.archives.guard(name, row), ...guards],
        puts: [
          region.archives.put(name, {
            ...root,
            end: entry.end,
            lastLedgerId: entry.ledgerId,
            sizeBytes: (root?.sizeBytes ?? 0) + entry.blocksBytes,
            segmentCount: (root?.segmentCount ?? 0) + 1,
            page: headName(attempt),
          }),
          region.segments.put(segment.name, { ...segment.value, offloadedAtMs: Date.now() }),
          ...puts,
        ],
        deletes,
      };
      if ((await commit(region.store, transaction, stopping)) !== undefined) {
        this.uploadedBytes += entry.blocksBytes;
        logger.info(
          { topic: life.topic.full, ledgerId: entry.ledgerId, bytes: entry.blocksBytes },
          'offloaded a ledger',
        );
        return true;
      }
    } while ((await segments.refresh(segment))?.revision === segment.revision);
    return false;
  }
}
