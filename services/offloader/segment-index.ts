import { segmentName, type Region } from '../../lib/metadata/region.js';
import type { Stored } from '../../lib/metadata/store.js';
import { TableFeed } from '../../lib/metadata/table-feed.js';
import type { Row } from '../../lib/metadata/table.js';
import { bisect } from '../../lib/runtime/bisect.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';

export type Segment = Row<SegmentRecord>;

/** No segment means that one of the life's has been deleted. */
type Listener = (origin: number, segment: SegmentRecord | undefined) => void;

/** A ledger's id, its record's revision and then the record, as one flat string: a fraction of the decoded row's size. */
type Packed = string;
const RECORD_AT = 16;

function pack(ledgerId: number, { revision, value }: Stored): Packed {
  const bytes = Buffer.allocUnsafe(RECORD_AT + value.length);
  bytes.set(value, bytes.writeDoubleLE(revision, bytes.writeDoubleLE(ledgerId)));
  return bytes.toString('latin1');
}

const ledgerIdOf = (packed: Packed): number => Buffer.from(packed.slice(0, 8), 'latin1').readDoubleLE();

/**
 * The sealed segments that are not offloaded yet, by topic life. Of the others it tells, and keeps nothing.
 * It may lag, or be incomplete, so it only ever suggests what a guarded write then does.
 */
export class SegmentIndex {
  /** Each life's are in order. */
  readonly #lives = new Map<number, readonly Packed[]>();
  readonly #listeners: Listener[] = [];
  #onOpen: (() => void) | undefined;
  readonly #feed: TableFeed<SegmentRecord>;

  constructor({ segments }: Pick<Region, 'segments'>, stopping: AbortSignal) {
    const forget = this.#lives.clear.bind(this.#lives);
    this.#feed = new TableFeed(segments, { forget, note: this.#note.bind(this) }, stopping);
  }

  /** For once all who follow it have said so. */
  start(): Promise<void> {
    return this.#feed.start();
  }

  /** Tells of every sealed segment, and of each change to one. */
  follow(listener: Listener): void {
    this.#listeners.push(listener);
  }

  /** Tells of each segment that is being written. */
  followOpen(listener: () => void): void {
    this.#onOpen = listener;
  }

  /** Tells of every sealed segment again. */
  retell(): void {
    this.#feed.rescan();
  }

  /** Of the topics with waiting segments whose full names start with the prefix. */
  *origins(topicPrefix: string): Generator<number> {
    for (const origin of this.#lives.keys()) {
      if (this.oldestWaiting(origin)?.value.topic.startsWith(topicPrefix)) yield origin;
    }
  }

  /** The waiting segments of each, in order. */
  *lives(): Generator<SegmentRecord[]> {
    for (const life of this.#lives.values()) yield life.map((packed) => this.#unpack(packed).value);
  }

  hasWaiting(origin: number): boolean {
    return this.#lives.has(origin);
  }

  oldestWaiting(origin: number, matches: (segment: SegmentRecord) => boolean = () => true): Segment | undefined {
    for (const packed of this.#lives.get(origin) ?? []) {
      const segment = this.#unpack(packed);
      if (matches(segment.value)) return segment;
    }
    return undefined;
  }

  /** Whether the segment and those that follow it hold more than this. */
  exceeds({ origin, ledgerId }: SegmentRecord, bytesMax: number): boolean {
    if (bytesMax === Infinity) return false;
    let bytes = 0;
    for (const packed of this.#lives.get(origin) ?? []) {
      if (ledgerIdOf(packed) >= ledgerId && (bytes += this.#unpack(packed).value.sizeBytes) > bytesMax) return true;
    }
    return false;
  }

  /** The segment as the store has it now. */
  async refresh(segment: Segment): Promise<Segment | undefined> {
    return (await this.#feed.read(segment.name)).row;
  }

  #note(name: string, row: Segment | undefined, stored: Stored | undefined): void {
    const [origin = 0, ledgerId = 0] = name.split('/').map(Number);
    const life = this.#lives.get(origin) ?? [];
    const place = bisect(life.length, (index) => ledgerIdOf(life[index] ?? '') >= ledgerId);
    const known = life[place] !== undefined && ledgerIdOf(life[place]) === ledgerId ? life[place] : undefined;
    const packed = stored && row?.value.sealedAtMs && !row.value.offloadedAtMs ? [pack(ledgerId, stored)] : [];
    const changed = life.toSpliced(place, known === undefined ? 0 : 1, ...packed);
    if (changed.length > 0) this.#lives.set(origin, changed);
    else this.#lives.delete(origin);
    if (row && !row.value.sealedAtMs) this.#onOpen?.();
    // Nothing new must not end a back-off.
    if (row && (!row.value.sealedAtMs || (known !== undefined && known === packed[0]))) return;
    for (const listener of this.#listeners) listener(origin, row?.value);
  }

  #unpack(packed: Packed): Segment {
    const bytes = Buffer.from(packed, 'latin1');
    const { table } = this.#feed;
    const { value, revision } = table.decode({
      key: '',
      value: bytes.subarray(RECORD_AT),
      revision: bytes.readDoubleLE(8),
    });
    const name = segmentName(value.origin, value.ledgerId);
    return { key: table.key(name), name, value, revision };
  }
}
