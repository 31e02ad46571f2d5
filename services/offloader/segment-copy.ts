import { segmentObjectName } from '../../lib/archive/keys.js';
import { SegmentEncoder } from '../../lib/archive/segment-encoder.js';
import { encodeSchemas } from '../../lib/archive/segment-schemas.js';
import { putVerified } from '../../lib/archive/verified-put.js';
import { blockLastEntry } from '../../lib/ledger/block.js';
import { positionFromRecord } from '../../lib/log/position.js';
import { readSetting } from '../../lib/metadata/settings.js';
import { returnBuffer } from '../../lib/runtime/spare-buffers.js';
import type { ManifestEntry } from '../../proto/generated/geminga/ManifestEntry.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import type { Life } from './catalog.js';
import type { Parts } from './parts.js';
import { gatherSchemas } from './segment-schemas.js';

const LEDGER_READ_BYTES = 1 << 20;

/** A new copy of a listed object would not fit the manifest. */
export class MisfitError extends Error {}

/** The blocks of one read lie end to end, so they need no copy to become one piece. */
function joinNeighbours(views: Buffer[]): Buffer[] {
  const pieces: { memory: ArrayBufferLike; start: number; end: number }[] = [];
  for (const { buffer: memory, byteOffset: start, length } of views) {
    const last = pieces.at(-1);
    if (last?.memory === memory && last.end === start) last.end += length;
    else pieces.push({ memory, start, end: start + length });
  }
  return pieces.map(({ memory, start, end }) => Buffer.from(memory, start, end - start));
}

/**
 * Streams a sealed ledger into an object, and verifies it. To mend an object that is `listed`, it writes one of the same
 * layout over it, or else nothing.
 */
export async function copySegment(
  parts: Parts,
  life: Life,
  { origin, ledgerId, start, end, writtenAtMs, sealedAtMs, offloadedAtMs }: SegmentRecord,
  attempt: string,
  listed?: ManifestEntry,
): Promise<ManifestEntry> {
  const { ledgers, store, region } = parts;
  const { topic } = life;
  const startOffset = positionFromRecord(start).offset;
  const lastEntry = positionFromRecord(end).offset - startOffset;
  const partitioned = topic.partition < 0 ? undefined : await readSetting(region, 'partitioned', topic.base.path);
  const schemas = await gatherSchemas(parts, life, startOffset);
  const encoder = new SegmentEncoder(
    { topic: topic.full, origin, ledgerId, start, end, partitions: partitioned?.partitions ?? 0 },
    await encodeSchemas(schemas.filter(({ entry }) => !listed || entry.timeMs <= offloadedAtMs)),
  );
  const name = segmentObjectName(attempt);
  let footerBytes = 0;

  async function* content(): AsyncGenerator<Buffer> {
    for (let firstEntry = 0; firstEntry <= lastEntry;) {
      const blocks = await ledgers.read(ledgerId, { firstEntry, lastEntry, bytesMax: LEDGER_READ_BYTES });
      for (const block of blocks) firstEntry = blockLastEntry(block) + 1;
      yield* joinNeighbours(blocks.map((block) => encoder.add(block)));
      if (blocks[0]) returnBuffer(blocks[0]);
    }
    const footer = encoder.finish();
    footerBytes = footer.length;
    if (
      listed &&
      (listed.headerBytes !== encoder.headerBytes ||
        listed.blocksBytes !== encoder.blocksBytes ||
        listed.footerBytes !== footerBytes)
    ) {
      throw new MisfitError(
        `cannot mend ${life.folder}${name}: its ledger or its schemas have changed since the upload`,
      );
    }
    yield footer;
  }

  await putVerified(store, life.folder + name, content(), { overwrite: listed !== undefined });
  const { headerBytes, blocksBytes, earliestTime, dueThroughMs } = encoder;
  return {
    name,
    height: 0,
    startOffset,
    end,
    ledgerId,
    headerBytes,
    blocksBytes,
    footerBytes,
    writtenAtMs: writtenAtMs ?? sealedAtMs,
    earliestTime,
    dueThroughMs,
  };
}
