import assert from 'node:assert';
import type { AnnexRecord } from '../../../proto/generated/geminga/AnnexRecord.js';
import { records } from '../../../proto/records.js';
import { blockAround, blockBody } from '../../../lib/ledger/block.js';
import type { Placement } from '../../../lib/ledger/placement.js';
import { segmentName } from '../../../lib/metadata/region.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import type { Guard } from '../../../lib/metadata/store.js';
import { commitAsOwner, type Tenure } from '../ownership/tenure.js';
import { BulkWriter } from './bulk-writer.js';
import type { TopicLife } from './offloaders.js';
import { addLedger } from './topic-ledgers.js';

export type AnnexKind = 'delays' | 'compacted';
export type Annex = Readonly<AnnexRecord>;

export const FIRST_ANNEX_ENTRY = 1;

/** Undefined unless the body is the first or last entry of that annex. No other ledger has its own id in that place. */
export function annexRecordIn(ledgerId: number, body: Buffer): Annex | undefined {
  try {
    const annex = records.AnnexRecord.deserialize(body);
    return annex.ledgerId === ledgerId ? annex : undefined;
  } catch {
    return undefined;
  }
}

export interface AnnexWriter {
  /** Resolves to the entry's number, once more may be appended. A body is at most 6 MiB, less a block's header. */
  append(body: Buffer): Promise<number>;
}

/**
 * A topic's ledgers that are made from its log. Each is written once, and counts from when it is installed. Its first
 * entry is its record as created, and its last the record as installed, so that the bookies alone can tell what it is.
 */
export class Annexes {
  readonly #writers = new Set<BulkWriter>();
  #isAbandoned = false;

  private constructor(
    private readonly tenure: Tenure,
    private readonly life: TopicLife,
    private installed: Annex[],
  ) {}

  /** Deletes what the previous owner left unfinished. */
  static async load(tenure: Tenure, life: TopicLife): Promise<Annexes> {
    const rows = await tenure.region.annexes.list(`${stampName(life.origin)}/`);
    const annexes = new Annexes(
      tenure,
      life,
      rows.map(({ value }) => value).filter(({ isInstalled }) => isInstalled),
    );
    for (const row of rows) {
      // This broker's last load of the topic may be installing it just now. If that wins, this load fails.
      if (!row.value.isInstalled) await commitAsOwner(tenure, { guards: [row], deletes: annexes.#keysOf([row.value]) });
    }
    return annexes;
  }

  /** Oldest first. */
  ofKind(kind: AnnexKind): Annex[] {
    return this.installed.filter((annex) => annex.kind === kind);
  }

  /** Has `fill` write an annex and return its summary. One transaction then installs it and deletes the replaced. */
  async write(
    kind: AnnexKind,
    { placement, replaces }: { placement: Partial<Placement>; replaces: readonly Annex[] },
    fill: (writer: AnnexWriter) => Promise<Buffer>,
  ): Promise<Annex> {
    const writer = await this.#create(kind, placement);
    const begun = { ...this.life, ledgerId: writer.ledgerId, kind };
    let annex: Annex;
    let row: Guard | undefined;
    try {
      this.#checkOpen();
      writer.append(blockAround(records.AnnexRecord.serialize(begun)));
      const summary = await fill({
        append: async (body) => {
          this.#checkOpen();
          const entry = writer.nextEntry;
          writer.append(blockAround(body));
          await writer.awaitRoom();
          return entry;
        },
      });
      const finished = { ...begun, isInstalled: true, lastEntry: writer.nextEntry - 1, summary };
      writer.append(blockAround(records.AnnexRecord.serialize(finished)));
      annex = { ...finished, sizeBytes: (await writer.close()).sizeBytes };
      row = await this.tenure.region.annexes.get(segmentName(annex.origin, annex.ledgerId));
      if (!row) throw new Error(`annex ${annex.ledgerId} of ${annex.topic} has been deleted`);
      this.#checkOpen();
    } catch (error) {
      writer.abandon();
      // Failing that, the next load sees to it.
      await commitAsOwner(this.tenure, { deletes: this.#keysOf([begun]) }).catch(() => undefined);
      throw error;
    } finally {
      this.#writers.delete(writer);
    }
    await this.#install(annex, row, replaces);
    return annex;
  }

  async remove(annexes: readonly Annex[]): Promise<void> {
    this.#checkOpen();
    await commitAsOwner(this.tenure, { deletes: this.#keysOf(annexes) });
    this.installed = this.installed.filter((annex) => !annexes.includes(annex));
  }

  /** The bodies of one or more consecutive entries. It fails if the annex is removed meanwhile. */
  async read({ ledgerId, lastEntry }: Annex, firstEntry: number, bytesMax: number): Promise<Buffer[]> {
    return (await this.tenure.ledgers.read(ledgerId, { firstEntry, lastEntry, bytesMax })).map(blockBody);
  }

  /** The block that holds the entry. One that stands in for lost entries may take up several. */
  async readBlock({ ledgerId }: Annex, entry: number): Promise<Buffer> {
    const [block] = await this.tenure.ledgers.read(ledgerId, { firstEntry: entry, lastEntry: entry, bytesMax: 1 });
    assert(block);
    return block;
  }

  abandon(): void {
    this.#isAbandoned = true;
    for (const writer of this.#writers) writer.abandon();
  }

  async #create(kind: AnnexKind, placement: Partial<Placement>): Promise<BulkWriter> {
    const { region, ledgers, signal } = this.tenure;
    const writer = await addLedger(this.tenure, this.life, (refer) =>
      BulkWriter.create(ledgers, {
        after: this.installed.at(-1)?.ledgerId ?? this.life.origin,
        placement,
        signal,
        reference: (ledgerId) =>
          refer(region.annexes.put(segmentName(this.life.origin, ledgerId), { ...this.life, ledgerId, kind })),
      }),
    );
    this.#writers.add(writer);
    return writer;
  }

  /** Guarded by the record, which a later load of the topic, by this same broker too, deletes. */
  async #install(annex: Annex, row: Guard, replaces: readonly Annex[]): Promise<void> {
    const { annexes } = this.tenure.region;
    const name = segmentName(annex.origin, annex.ledgerId);
    await commitAsOwner(this.tenure, {
      guards: [row],
      puts: [annexes.put(name, annex)],
      deletes: this.#keysOf(replaces),
    });
    const kept = this.installed.filter((other) => !replaces.includes(other));
    this.installed = [...kept, annex].sort((one, other) => one.ledgerId - other.ledgerId);
  }

  #keysOf(annexes: readonly { ledgerId: number }[]): string[] {
    const { region } = this.tenure;
    return annexes.flatMap(({ ledgerId }) => [
      region.annexes.key(segmentName(this.life.origin, ledgerId)),
      region.ledgers.key(stampName(ledgerId)),
    ]);
  }

  #checkOpen(): void {
    if (this.#isAbandoned) throw new Error(`${this.life.topic} has been unloaded`);
  }
}
