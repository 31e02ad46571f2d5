import type { TopicChange } from '../../../proto/generated/geminga/TopicChange.js';
import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import { BulkWriter } from '../log/bulk-writer.js';
import type { NewCursorLedger } from './cursor-ledgers.js';
import { encodeChanges, encodeEntry, estimateChangeBytes, readEntries } from './cursor-log-format.js';

type Index = Map<number, { readonly firstEntry: number; readonly lastEntry: number }>;

/** Small topics share an entry up to about this size, which is then what loading one of them reads. */
const GROUP_BYTES = 16 << 10;

/** A sealed ledger with the whole state of a shard's topics, read topic by topic. */
export class Snapshot {
  #lastRead: { firstEntry: number; changes: TopicChange[] } | undefined;

  constructor(
    private readonly ledgers: Ledgers,
    readonly ledgerId: number,
    readonly sizeBytes: number,
    private readonly index: Index,
  ) {}

  /** Ledger id 0 stands for an empty snapshot. */
  static async open(ledgers: Ledgers, ledgerId: number): Promise<Snapshot> {
    const index: Index = new Map();
    if (ledgerId === 0) return new Snapshot(ledgers, 0, 0, index);
    const { lastEntry, sizeBytes } = await ledgers.recover(ledgerId);
    for await (const entry of readEntries(ledgers, ledgerId, lastEntry, lastEntry)) {
      entry.indexOrigins.forEach((origin, at) => {
        index.set(origin, { firstEntry: entry.indexFirstEntries[at] ?? 0, lastEntry: entry.indexLastEntries[at] ?? 0 });
      });
    }
    return new Snapshot(ledgers, ledgerId, sizeBytes, index);
  }

  /** In the order stored. */
  origins(): Iterable<number> {
    return this.index.keys();
  }

  async read(origin: number): Promise<TopicChange[]> {
    const place = this.index.get(origin);
    if (!place) return [];
    let changes = this.#lastRead?.firstEntry === place.firstEntry ? this.#lastRead.changes : undefined;
    if (!changes) {
      changes = [];
      for await (const entry of readEntries(this.ledgers, this.ledgerId, place.firstEntry, place.lastEntry)) {
        changes.push(...entry.changes);
      }
      // Copying a snapshot asks for each topic of a group in turn.
      if (place.firstEntry === place.lastEntry) this.#lastRead = { firstEntry: place.firstEntry, changes };
    }
    return changes.filter((change) => change.origin === origin);
  }
}

export class SnapshotWriter {
  readonly #index: Index = new Map();
  #group: TopicChange[] = [];
  #groupBytes = 0;

  private constructor(
    private readonly ledgers: Ledgers,
    private readonly writer: BulkWriter,
  ) {}

  static async create(ledgers: Ledgers, { header, ...ledger }: NewCursorLedger): Promise<SnapshotWriter> {
    const writer = await BulkWriter.create(ledgers, ledger);
    writer.append(encodeEntry({ header }));
    return new SnapshotWriter(ledgers, writer);
  }

  /** Takes all the changes of one topic. */
  async add(changes: readonly TopicChange[]): Promise<void> {
    for (const change of changes) {
      this.#group.push(change);
      this.#groupBytes += estimateChangeBytes(change);
    }
    if (this.#groupBytes >= GROUP_BYTES) this.#writeGroup();
    await this.writer.awaitRoom();
  }

  async finish(): Promise<Snapshot> {
    this.#writeGroup();
    const places = [...this.#index.values()];
    const index = encodeEntry({
      endsSnapshot: true,
      indexOrigins: [...this.#index.keys()],
      indexFirstEntries: places.map((place) => place.firstEntry),
      indexLastEntries: places.map((place) => place.lastEntry),
    });
    this.writer.append(index);
    const { sizeBytes } = await this.writer.close();
    return new Snapshot(this.ledgers, this.writer.ledgerId, sizeBytes, this.#index);
  }

  abandon(): void {
    this.writer.abandon();
  }

  #writeGroup(): void {
    const firstEntry = this.writer.nextEntry;
    for (const block of encodeChanges(this.#group)) this.writer.append(block);
    const place = { firstEntry, lastEntry: this.writer.nextEntry - 1 };
    for (const { origin } of this.#group) this.#index.set(origin, place);
    this.#group = [];
    this.#groupBytes = 0;
  }
}
