import pLimit from 'p-limit';
import { entryPayload } from '../../../lib/log/entry.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { LogReader } from '../log/log-reader.js';
import { LogSpans } from './log-spans.js';
import type { Lead, OriginSpans } from './origin-spans.js';
import { postmarkOf, searchFromMs, type Postmark, type Sought, type SoughtSet } from './sought.js';

export type SearchedLog = Pick<LogReader, 'endOffset' | 'vector' | 'find' | 'scan' | 'fetchHeld' | 'heldFrom'>;

export interface Candidate extends Sought {
  readonly postmark: Postmark;
}

/** A lead, and who follows it. */
interface Trail extends Lead {
  readonly candidates: Candidate[];
  /** When the last of them was published. */
  throughMs: number;
}

/** After this many blocks of other origins, the next one of the origin is searched for rather than read up to. */
const PASSED_BLOCKS_MAX = 64;

export function earliestSearchMs(sought: readonly Sought[]): number {
  return sought.reduce((earliest, { entry }) => Math.min(earliest, searchFromMs(entry)), Infinity);
}

function trailsIn(spans: OriginSpans, candidates: readonly Candidate[]): Map<number | undefined, Trail> {
  const trails = new Map<number | undefined, Trail>();
  for (const candidate of candidates) {
    const { nameHash, publishedMs } = candidate.postmark;
    for (const lead of spans.leadsFor(nameHash)) {
      if (publishedMs < lead.earliestMs || publishedMs > lead.latestMs) continue;
      const trail = trails.get(lead.nameHash) ?? { ...lead, candidates: [], throughMs: 0 };
      trail.candidates.push(candidate);
      trail.throughMs = Math.max(trail.throughMs, publishedMs);
      trails.set(lead.nameHash, trail);
    }
  }
  return trails;
}

/** A trail ends where its span does, when its twins are all found, or when its producer's times have passed theirs. */
function endTrails(trails: Map<number | undefined, Trail>, block: TopicBlock): void {
  for (let offset = block.firstOffset; offset < block.endOffset; offset++) {
    if (block.isVoidAt(offset)) continue;
    const { nameHash, publishedMs } = postmarkOf(entryPayload(block.bytes, block.entryAt(offset)));
    for (const key of [nameHash, undefined]) {
      const trail = trails.get(key);
      if (trail && offset >= trail.firstOffset && publishedMs > trail.throughMs + trail.disorderMs) trails.delete(key);
    }
  }
  for (const [key, { candidates, lastOffset }] of trails) {
    while (candidates.at(-1)?.shown) candidates.pop();
    if (candidates.length === 0 || lastOffset < block.endOffset) trails.delete(key);
  }
}

/** Reads the parts of a log in which its spans say that some entries' twins may be, in one pass for each origin. */
export class TwinSearch {
  readonly #exclusively = pLimit(1);

  constructor(
    private readonly reader: SearchedLog,
    private readonly spans: LogSpans,
    /** Is offered what is read. */
    private readonly sought: SoughtSet,
    /** Throws if the search is no longer wanted. */
    private readonly checkOpen: () => void,
  ) {}

  async run(candidates: readonly Candidate[]): Promise<void> {
    const early = candidates.filter(({ origin, entry }) => this.spans.mustRead(origin, searchFromMs(entry)));
    if (early.length > 0) await this.#exclusively(() => this.#readBackTo(earliestSearchMs(early)));
    for (const [origin, spans] of [...this.spans.byOrigin]) {
      const others = candidates.filter((candidate) => candidate.origin !== origin && !candidate.shown);
      const trails = trailsIn(spans, others);
      if (trails.size > 0) await this.#follow(origin, trails);
    }
  }

  /** Gives spans to the unread part from a time on, so that no part of it is read for that twice. */
  async #readBackTo(endMs: number): Promise<void> {
    const { reader } = this;
    const { unread } = this.spans;
    if (endMs >= unread.endMs) return;
    const endOffset = Math.min(unread.endOffset, await reader.find({ kind: 'time', value: endMs }));
    const earlier = new LogSpans({ ...unread, endOffset, endMs });
    for await (const block of reader.scan(endOffset, Math.min(unread.endOffset, reader.endOffset))) {
      this.checkOpen();
      earlier.noteBlock(block);
    }
    this.spans.prepend(earlier);
  }

  async #follow(origin: number, trails: Map<number | undefined, Trail>): Promise<void> {
    const { reader } = this;
    const all = [...trails.values()];
    const fromMs = earliestSearchMs(all.flatMap(({ candidates }) => candidates));
    const endOffset = Math.min(reader.endOffset, Math.max(...all.map(({ lastOffset }) => lastOffset + 1)));
    let offset = Math.min(...all.map(({ firstOffset }) => firstOffset));
    offset = Math.max(offset, await reader.find({ kind: 'time', value: fromMs }));
    for (let passedBlocks = 0; offset < endOffset && trails.size > 0;) {
      const block = await reader.fetchHeld(offset, 'twins');
      this.checkOpen();
      offset = block?.endOffset ?? reader.heldFrom(offset);
      if (block?.origin === origin) {
        passedBlocks = 0;
        this.sought.offerBlock(block);
        endTrails(trails, block);
      } else if (block && ++passedBlocks % PASSED_BLOCKS_MAX === 0) {
        const covered = new Map(reader.vector).set(origin, block.start.vector.get(origin) ?? 0);
        offset = Math.max(offset, await reader.find({ kind: 'vector', covered }));
      }
    }
  }
}
