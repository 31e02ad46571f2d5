import type { OriginSpansRecord } from '../../../proto/generated/geminga/OriginSpansRecord.js';
import type { SpanRecord as Span } from '../../../proto/generated/geminga/SpanRecord.js';
import type { Postmark } from './sought.js';

/** They are all in every checkpoint. Past this, the half that have been quiet longest share one span. */
const NAMES_MAX = 2000;

/** Where a twin may be. Without a name, any of the origin's entries tells how far its times have come. */
export interface Lead extends Span {
  readonly nameHash: number | undefined;
}

function widen(span: Span | undefined, offset: number, publishedMs: number): Span {
  if (!span)
    return { firstOffset: offset, lastOffset: offset, earliestMs: publishedMs, latestMs: publishedMs, disorderMs: 0 };
  // A checkpoint may count entries that were never confirmed, whose offsets are then given out again.
  if (offset < span.firstOffset) span.firstOffset = offset;
  if (offset > span.lastOffset) span.lastOffset = offset;
  if (publishedMs < span.earliestMs) span.earliestMs = publishedMs;
  if (publishedMs > span.latestMs) span.latestMs = publishedMs;
  else span.disorderMs = Math.max(span.disorderMs, span.latestMs - publishedMs);
  return span;
}

function join(earlier: Span, later: Span | undefined, disorderMs = 0): Span {
  if (!later) return earlier;
  return {
    firstOffset: Math.min(earlier.firstOffset, later.firstOffset),
    lastOffset: Math.max(earlier.lastOffset, later.lastOffset),
    earliestMs: Math.min(earlier.earliestMs, later.earliestMs),
    latestMs: Math.max(earlier.latestMs, later.latestMs),
    disorderMs: Math.max(disorderMs, earlier.disorderMs, later.disorderMs, earlier.latestMs - later.earliestMs),
  };
}

const includes = (span: Span | undefined, publishedMs: number): span is Span =>
  span !== undefined && publishedMs >= span.earliestMs && publishedMs <= span.latestMs;

/** For each producer of one origin: between which offsets its entries are, and between which times they were published. */
export class OriginSpans {
  readonly #byName = new Map<number, Span>();
  #whole: Span | undefined;
  #forgotten: Span | undefined;

  constructor(record?: OriginSpansRecord) {
    if (record?.whole) this.#whole = { ...record.whole };
    if (record?.forgotten) this.#forgotten = { ...record.forgotten };
    record?.spans.forEach((span, index) => this.#byName.set(record.nameHashes[index] ?? 0, { ...span }));
  }

  note({ nameHash, publishedMs }: Postmark, offset: number): void {
    this.#whole = widen(this.#whole, offset, publishedMs);
    const known = this.#byName.get(nameHash);
    const span = widen(known, offset, publishedMs);
    if (known) return;
    this.#byName.set(nameHash, span);
    this.#forgetSurplus();
  }

  mayHold({ nameHash, publishedMs }: Postmark): boolean {
    return includes(this.#byName.get(nameHash), publishedMs) || includes(this.#forgotten, publishedMs);
  }

  /** Copies of the spans that may hold an entry of the name. */
  leadsFor(nameHash: number): Lead[] {
    const named = this.#byName.get(nameHash);
    const leads: Lead[] = named ? [{ ...named, nameHash }] : [];
    const disorderMs = this.#whole?.disorderMs ?? 0;
    if (this.#forgotten) leads.push({ ...this.#forgotten, disorderMs, nameHash: undefined });
    return leads;
  }

  /** Takes in the spans of the entries just before these. */
  prepend(earlier: OriginSpans): void {
    if (earlier.#whole) this.#whole = join(earlier.#whole, this.#whole);
    // Between a name's two spans there may be entries of it that have been forgotten.
    const disorderMs = this.#forgotten ? this.#whole?.disorderMs : 0;
    for (const [nameHash, span] of earlier.#byName)
      this.#byName.set(nameHash, join(span, this.#byName.get(nameHash), disorderMs));
    if (earlier.#forgotten) this.#forgotten = join(earlier.#forgotten, this.#forgotten);
    this.#forgetSurplus();
  }

  toRecord(origin: number): OriginSpansRecord {
    return {
      origin,
      whole: this.#whole ? { ...this.#whole } : null,
      nameHashes: [...this.#byName.keys()],
      spans: Array.from(this.#byName.values(), (span) => ({ ...span })),
      forgotten: this.#forgotten ? { ...this.#forgotten } : null,
    };
  }

  #forgetSurplus(): void {
    if (this.#byName.size <= NAMES_MAX) return;
    const latestFirst = [...this.#byName].sort(([, one], [, other]) => other.lastOffset - one.lastOffset);
    for (const [nameHash, span] of latestFirst.slice(NAMES_MAX / 2)) {
      this.#forgotten = join(span, this.#forgotten);
      this.#byName.delete(nameHash);
    }
  }
}
