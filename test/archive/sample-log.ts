import { Readable } from 'node:stream';
import { segmentFolder } from '../../lib/archive/keys.js';
import { appendSegment, encodePage, type NamedPage } from '../../lib/archive/manifest.js';
import { SegmentEncoder } from '../../lib/archive/segment-encoder.js';
import { ObjectError, type ByteRange, type ObjectContent, type ObjectStore } from '../../lib/archive/store.js';
import { sealBlock } from '../../lib/ledger/block.js';
import { LOG_START, positionToRecord, type Position } from '../../lib/log/position.js';
import { encodeLedgerHeader, encodeTopicBlock, TopicBlock } from '../../lib/log/topic-block.js';

export interface BlockPlan {
  readonly origin: number;
  readonly entries: readonly {
    readonly sizeBytes: number;
    readonly publishTime: number;
    readonly isHidden?: boolean;
  }[];
}

export const TOPIC = 'persistent://public/default/orders';
export const ORIGIN = 7;

/** A whole segment, as a ledger and as an object. */
export function sampleSegment(
  ledgerId: number,
  start: Position,
  plans: readonly BlockPlan[],
  chunkBytes?: number,
  schemas?: Buffer,
) {
  const header = encodeLedgerHeader({ topic: TOPIC, origin: ORIGIN, predecessor: 0, start: positionToRecord(start) });
  let ledgerBytes = 0;
  const seal = (block: Buffer, firstEntry: number, entryCount: number) => {
    ledgerBytes += block.length;
    sealBlock(block, { ledgerId, firstEntry, entryCount, lastAddConfirmed: -1, ledgerBytes });
    return block;
  };
  seal(header, 0, 1);
  let end = start;
  const blocks = plans.map(({ origin, entries }) => {
    const filled = entries.map(({ sizeBytes, ...rest }, index) => {
      return { payload: Buffer.alloc(sizeBytes, end.offset + index), batchSize: 0, originTime: 1, ...rest };
    });
    const block = seal(encodeTopicBlock(end, origin, filled), 1 + end.offset - start.offset, entries.length);
    end = new TopicBlock(block).end;
    return block;
  });
  const identity = {
    topic: TOPIC,
    origin: ORIGIN,
    ledgerId,
    start: positionToRecord(start),
    end: positionToRecord(end),
    partitions: 3,
  };
  const encoder = new SegmentEncoder(identity, schemas, chunkBytes);
  const body = [header, ...blocks].map((block) => encoder.add(block));
  const footer = encoder.finish();
  const { headerBytes, blocksBytes, earliestTime } = encoder;
  const entry = {
    ...{ name: `${segmentFolder(start.offset)}ledger${ledgerId}.segment`, height: 0, startOffset: start.offset },
    ...{
      end: identity.end,
      ledgerId,
      headerBytes,
      blocksBytes,
      footerBytes: footer.length,
      writtenAtMs: 0,
      earliestTime,
    },
  };
  return { identity, header, blocks, end, entry, object: Buffer.concat([...body, footer]) };
}

/** A life's objects, as an offloader leaves them once it has tidied up. */
export async function sampleLife(
  store: ObjectStore,
  folder: string,
  segments: readonly (readonly BlockPlan[])[],
  { firstLedgerId = 1, pageEntries = 512, chunkBytes = 1 << 20 } = {},
) {
  let end = LOG_START;
  let head: NamedPage = { name: '', entries: [] };
  const putPage = ({ name, entries }: NamedPage) => store.put(folder + name, [encodePage(entries)]);
  for (const [index, plans] of segments.entries()) {
    const segment = sampleSegment(firstLedgerId + index, end, plans, chunkBytes);
    await store.put(folder + segment.entry.name, [segment.object]);
    const appended = appendSegment(head.entries, segment.entry, pageEntries);
    for (const page of appended.filled) await putPage(page);
    [end, head] = [segment.end, appended.head];
  }
  await putPage(head);
  return { headName: head.name, entries: head.entries, end };
}

/** For property tests, which would be slow on a disk. */
export class MemoryStore implements ObjectStore {
  readonly objects = new Map<string, Buffer>();
  /** Of reads and listings, as S3 would count them. */
  requestCount = 0;

  check = () => Promise.resolve();
  close = () => Promise.resolve();

  async put(key: string, content: ObjectContent) {
    const copies = [];
    for await (const bytes of content) copies.push(Buffer.from(bytes));
    this.objects.set(key, Buffer.concat(copies));
  }

  read(key: string, range?: ByteRange) {
    this.requestCount++;
    const bytes = this.objects.get(key);
    if (!bytes) return Promise.reject(new ObjectError('missing', key, 'no such key'));
    return Promise.resolve(range ? bytes.subarray(range.at, range.at + range.sizeBytes) : bytes);
  }

  async *list(folder: string, after = '') {
    this.requestCount++;
    const keys = await collect([...this.objects.keys()].filter((key) => key.startsWith(folder) && key > after).sort());
    for (const [index, key] of keys.entries()) {
      if (index > 0 && index % 1000 === 0) this.requestCount++;
      yield { key, sizeBytes: this.objects.get(key)?.length ?? 0 };
    }
  }

  async *listFolders(folder: string) {
    const keys = (await collect(this.list(folder))).map(({ key }) => key.slice(0, key.indexOf('/', folder.length) + 1));
    yield* new Set(keys.filter(Boolean));
  }

  listUploads = () => Readable.from([]);
  abortUpload = () => Promise.resolve();

  remove(key: string) {
    this.objects.delete(key);
    return Promise.resolve();
  }
}

export async function collect<Item>(items: AsyncIterable<Item> | Iterable<Item>) {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}
