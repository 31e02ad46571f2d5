import type { ClosedLedger } from '../../../lib/ledger/ledgers.js';
import { blockBody } from '../../../lib/ledger/block.js';
import type { Gap } from '../../../lib/log/gaps.js';
import { positionFromRecord } from '../../../lib/log/position.js';
import { segmentName } from '../../../lib/metadata/region.js';
import { stampName } from '../../../lib/metadata/stamps.js';
import { summaryOf } from '../compaction/summary.js';
import { annexRecordIn, type Annex } from '../log/annexes.js';
import type { HeldLedger } from './held-ledger.js';
import type { Inventory } from './inventory.js';
import { isGivenUp, type Life } from './lives.js';
import { report, type Attempt } from './parts.js';
import type { Reach } from './stretches.js';

/** A finished compacted view that the bookies hold, whether or not it was ever installed. */
export interface FoundView {
  readonly annex: Annex;
  readonly ledger: HeldLedger;
  /** Where it ends. Undefined if that part of the log has been given up. */
  readonly reach: Reach | undefined;
}

const endOf = ({ lastEntry, sizeBytes }: Annex): ClosedLedger => ({ lastEntry: lastEntry + 1, sizeBytes });

/** The record that ends a finished annex. Undefined for any other ledger, or if it cannot be read. */
export async function readFinished(inventory: Inventory, ledger: HeldLedger): Promise<Annex | undefined> {
  const last = await inventory.endAt(ledger, ledger.lastHeld);
  const annex = last && annexRecordIn(ledger.id, blockBody(last.block));
  return annex?.isInstalled ? { ...annex, sizeBytes: last?.end.sizeBytes ?? 0 } : undefined;
}

/** The view that stands for most of the log. A stale owner may have finished an older one under a later id. */
export async function findView({ inventory }: Attempt, life: Life): Promise<FoundView | undefined> {
  const views: FoundView[] = [];
  for (const known of life.annexes.values()) {
    const ledger = known.kind === 'compacted' && inventory.ledgers.get(known.ledgerId);
    const annex = ledger && (known.isInstalled ? known : await readFinished(inventory, ledger));
    if (!annex) continue;
    const { end, lastStamp } = summaryOf(annex);
    const reach = { end: positionFromRecord(end), lastLedgerId: lastStamp };
    const isVoid = isGivenUp(life, lastStamp, reach.end.offset - 1);
    views.push({ annex, ledger, reach: isVoid ? undefined : reach });
  }
  const reachOf = ({ reach }: FoundView): number => reach?.end.offset ?? 0;
  return views.sort((one, other) => reachOf(one) - reachOf(other) || one.ledger.id - other.ledger.id).at(-1);
}

async function attachView(attempt: Attempt, life: Life, { annex, ledger }: FoundView): Promise<void> {
  const { region, batch } = attempt;
  const put = region.annexes.put(segmentName(life.origin, ledger.id), annex);
  const record = ledger.toRecord(endOf(annex), put.key, attempt.placementOf(life.name.namespace));
  await batch.put(region.ledgers.put(stampName(ledger.id), record));
  await batch.put(put);
  attempt.attached.add(ledger.id);
}

/** Attaches the view, and lets go of every annex that can be made again from what the topic has. */
export async function reconcileAnnexes(
  attempt: Attempt,
  life: Life,
  found: FoundView | undefined,
  gaps: readonly Gap[],
): Promise<void> {
  const view = found && (gaps.length > 0 || found.ledger.lastUnbroken > found.annex.lastEntry) ? found : undefined;
  if (view) await attachView(attempt, life, view);
  const isCovered = (gaps.at(-1)?.end.offset ?? 0) <= (view?.reach?.end.offset ?? 0);
  let hasLostView = false;
  for (const { ledgerId, kind, isInstalled } of life.annexes.values()) {
    if (ledgerId === view?.ledger.id) continue;
    // One that looks unfinished may only have lost its end.
    if (kind !== 'compacted' || isCovered || ledgerId < (view?.ledger.id ?? 0)) attempt.obsolete.add(ledgerId);
    else hasLostView ||= isInstalled;
  }
  if (!hasLostView) return;
  const text = `no bookie has the newest compacted view of ${life.name.full}: keys that were last written in what retention has removed are missing, or have older values`;
  await report(attempt, `view/${life.name.path}`, text);
}
