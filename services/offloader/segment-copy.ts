import { segmentObjectName } from '../../lib/archive/keys.js';
import { SegmentEncoder } from '../../lib/archive/segment-encoder.js';
import type { ObjectStore } from '../../lib/archive/store.js';
import { putVerified } from '../../lib/archive/verified-put.js';
import { blockLastEntry } from '../../lib/ledger/block.js';
import type { Ledgers } from '../../lib/ledger/ledgers.js';
import { positionFromRecord } from '../../lib/log/position.js';
import type { ManifestEntry } from '../../proto/generated/geminga/ManifestEntry.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import type { Life } from './catalog.js';

const LEDGER_READ_BYTES = 1 << 20;

/** Streams a sealed ledger into an object, and verifies it. */
export async function copySegment(
  { ledgers, store }: { readonly ledgers: Ledgers; readonly store: ObjectStore },
  life: Life,
  { origin, ledgerId, start, end, writtenAtMs, sealedAtMs }: SegmentRecord,
  attempt: string,
): Promise<ManifestEntry> {
  const startOffset = positionFromRecord(start).offset;
  const lastEntry = positionFromRecord(end).offset - startOffset;
  const encoder = new SegmentEncoder({ topic: life.topic.full, origin, ledgerId, start, end });
  let footerBytes = 0;

  async function* content(): AsyncGenerator<Buffer> {
    for (let firstEntry = 0; firstEntry <= lastEntry;) {
      const blocks = await ledgers.read(ledgerId, { firstEntry, lastEntry, bytesMax: LEDGER_READ_BYTES });
      for (const block of blocks) {
        encoder.add(block);
        firstEntry = blockLastEntry(block) + 1;
      }
      yield Buffer.concat(blocks);
    }
    const footer = encoder.finish();
    footerBytes = footer.length;
    yield footer;
  }

  const name = segmentObjectName(attempt);
  await putVerified(store, life.folder + name, content());
  const { headerBytes, blocksBytes } = encoder;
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
  };
}
