import type { TopicChange } from '../../../proto/generated/geminga/TopicChange.js';
import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import { BulkWriter } from '../log/bulk-writer.js';
import type { NewCursorLedger } from './cursor-ledgers.js';
import {
  encodeEntry,
  joinChanges,
  packChange,
  readEntries,
  readPacked,
  unpackChange,
  type PackedChange,
} from './cursor-log-format.js';
import { SnapshotIndex, type Place } from './snapshot-index.js';

/** Small topics share an entry up to about this size, which is then what loading one of them reads. */
const GROUP_BYTES = 16 << 10;

/** A sealed ledger with the whole state of a shard's topics, read topic by topic. */
export class Snapshot {
  #lastRead: (Place & { changes: PackedChange[] }) | undefined;

  constructor(
    private readonly ledgers: Ledgers,
    readonly ledgerId: number,
    readonly sizeBytes: number,
    private readonly index: SnapshotIndex,
  ) {}

  /** Ledger id 0 stands for an empty snapshot. */
  static async open(ledgers: Ledgers, ledgerId: number): Promise<Snapshot> {
    let index = new SnapshotIndex();
    if (ledgerId === 0) return new Snapshot(ledgers, 0, 0, index);
    const { lastEntry, sizeBytes } = await ledgers.recover(ledgerId);
    for await (const entry of readEntries(ledgers, ledgerId, lastEntry, lastEntry)) {
      index = new SnapshotIndex(entry);
    }
    return new Snapshot(ledgers, ledgerId, sizeBytes, index);
  }

  /** In the order stored. */
  get origins(): Float64Array {
    return this.index.origins;
  }

  async *read(origin: number): AsyncGenerator<TopicChange> {
    const place = this.index.placeOf(origin);
    if (!place) return;
    const ours = (changes: PackedChange[]): TopicChange[] =>
      changes.filter((one) => one.origin === origin).map(({ field }) => unpackChange(field));
    if (this.#lastRead?.firstEntry === place.firstEntry && this.#lastRead.lastEntry === place.lastEntry) {
      yield* ours(this.#lastRead.changes);
      return;
    }
    // The topics of a group are often wanted in turn. Its last topic often runs into a second entry.
    const group: PackedChange[][] | undefined = place.lastEntry - place.firstEntry <= 1 ? [] : undefined;
    for await (const changes of readPacked(this.ledgers, this.ledgerId, place.firstEntry, place.lastEntry)) {
      group?.push(changes);
      yield* ours(changes);
    }
    if (group) this.#lastRead = { ...place, changes: group.flat() };
  }

  /** All but these topics, in the order stored. */
  async *readOthers(origins: ReadonlySet<number>): AsyncGenerator<PackedChange[]> {
    const others = this.index.origins.filter((origin) => !origins.has(origin));
    const [first, last] = [others.at(0), others.at(-1)].map((origin) => this.index.placeOf(origin ?? -1));
    if (!first || !last) return;
    for await (const changes of readPacked(this.ledgers, this.ledgerId, first.firstEntry, last.lastEntry)) {
      yield changes.filter(({ origin }) => !origins.has(origin));
    }
  }
}

export class SnapshotWriter {
  readonly #index = new Map<number, Place>();
  readonly #groupOrigins = new Set<number>();
  #groupFirstEntry: number | undefined;
  #unwritten: PackedChange[] = [];
  #unwrittenBytes = 0;

  private constructor(
    private readonly ledgers: Ledgers,
    private readonly writer: BulkWriter,
  ) {}

  static async create(ledgers: Ledgers, { header, ...ledger }: NewCursorLedger): Promise<SnapshotWriter> {
    const writer = await BulkWriter.create(ledgers, ledger);
    writer.append(encodeEntry({ header }));
    return new SnapshotWriter(ledgers, writer);
  }

  /** A topic's changes must follow one another. */
  async add(changes: Iterable<TopicChange>): Promise<void> {
    for (const change of changes) if (this.#take(packChange(change))) await this.writer.awaitRoom();
  }

  async copy(changes: readonly PackedChange[]): Promise<void> {
    for (const change of changes) this.#take(change);
    await this.writer.awaitRoom();
  }

  async finish(): Promise<Snapshot> {
    this.#endGroup();
    const places = [...this.#index.values()];
    const index = {
      endsSnapshot: true,
      indexOrigins: [...this.#index.keys()],
      indexFirstEntries: places.map((place) => place.firstEntry),
      indexLastEntries: places.map((place) => place.lastEntry),
    };
    this.writer.append(encodeEntry(index));
    const { sizeBytes } = await this.writer.close();
    return new Snapshot(this.ledgers, this.writer.ledgerId, sizeBytes, new SnapshotIndex(index));
  }

  abandon(): void {
    this.writer.abandon();
  }

  /** True if it has filled an entry. */
  #take(change: PackedChange): boolean {
    if (this.#groupFirstEntry !== undefined && !this.#groupOrigins.has(change.origin)) this.#endGroup();
    this.#groupOrigins.add(change.origin);
    this.#unwritten.push(change);
    const isFull = (this.#unwrittenBytes += change.field.length) >= GROUP_BYTES;
    if (isFull) this.#write();
    return isFull;
  }

  /** Returns the group's first entry. */
  #write(): number {
    this.#groupFirstEntry ??= this.writer.nextEntry;
    if (this.#unwritten.length > 0) this.writer.append(joinChanges(this.#unwritten));
    this.#unwritten = [];
    this.#unwrittenBytes = 0;
    return this.#groupFirstEntry;
  }

  #endGroup(): void {
    const place = { firstEntry: this.#write(), lastEntry: this.writer.nextEntry - 1 };
    for (const origin of this.#groupOrigins) this.#index.set(origin, place);
    this.#groupOrigins.clear();
    this.#groupFirstEntry = undefined;
  }
}
