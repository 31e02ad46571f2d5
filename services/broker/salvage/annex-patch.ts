import { records } from '../../../proto/records.js';
import { blockBody, blockFirstEntry } from '../../../lib/ledger/block.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import type { Guard } from '../../../lib/metadata/store.js';
import { encodePage, pageEndOffset } from '../compaction/page.js';
import { FIRST_ANNEX_ENTRY, type Annex } from '../log/annexes.js';
import type { BrokerParts } from '../parts.js';
import type { Survey } from './survey.js';
import type { Patch } from './topic-patch.js';

/** What must stay as it is for the topic to do without the annex. Undefined if it may be the only copy of anything. */
export async function guardsToDrop({ region }: BrokerParts, annex: Annex): Promise<Guard[] | undefined> {
  if (annex.kind !== 'compacted' || !annex.isInstalled) return [];
  const name = stampName(annex.origin);
  const root = await region.archives.get(name);
  return root && root.value.gaps.length > 0 ? undefined : [region.archives.guard(name, root)];
}

/** Writes the record anew at either end, and puts an empty page in the place of each run of a view's lost ones. */
export async function patchAnnex(survey: Survey, annex: Annex): Promise<Patch> {
  const isView = annex.kind === 'compacted' && annex.isInstalled;
  const endsBeforeGaps: number[] = [];
  let endOffset = 0;
  for await (const block of survey.blocks()) {
    if (endsBeforeGaps.length < survey.gaps.length) endsBeforeGaps.push(endOffset);
    const entry = blockFirstEntry(block);
    if (isView && entry >= FIRST_ANNEX_ENTRY && entry <= annex.lastEntry) endOffset = pageEndOffset(blockBody(block));
  }
  const record = { entryCount: 1, head: records.AnnexRecord.serialize(annex), zeroBytes: 0 };
  const standIns = (isView ? survey.gaps : []).flatMap((gap, index) => {
    const firstEntry = Math.max(gap.firstEntry, FIRST_ANNEX_ENTRY);
    const entryCount = Math.min(gap.lastEntry, annex.lastEntry) + 1 - firstEntry;
    return [
      ...(gap.firstEntry < FIRST_ANNEX_ENTRY ? [{ ...record, firstEntry: 0 }] : []),
      ...(entryCount > 0
        ? [{ firstEntry, entryCount, head: encodePage(endsBeforeGaps[index] ?? endOffset), zeroBytes: 0 }]
        : []),
      ...(gap.lastEntry > annex.lastEntry ? [{ ...record, firstEntry: gap.lastEntry }] : []),
    ];
  });
  return { standIns, lastEntry: survey.lastEntry };
}
