import type { CursorLedgerHeader } from '../../../proto/generated/geminga/CursorLedgerHeader.js';
import type { LedgerHeader } from '../../../proto/generated/geminga/LedgerHeader.js';
import { records } from '../../../proto/records.js';
import { blockBody } from '../../../lib/ledger/block.js';
import { decodeLedgerHeader } from '../../../lib/log/topic-block.js';
import { mapConcurrently } from '../../../lib/runtime/async.js';
import { annexRecordIn, type Annex } from '../log/annexes.js';
import { readFinished } from './annexes.js';
import type { Inventory } from './inventory.js';

const READS_AT_ONCE = 32;
/** Each other kind of first entry than an annex's starts with its field 1: a topic's name is a string, a format version is a number. */
const TOPIC_TAG = 0x0a;
const CURSOR_TAG = 0x08;

/** By ledger id. */
export interface Headers {
  readonly ofTopics: Map<number, LedgerHeader>;
  readonly ofCursors: Map<number, CursorLedgerHeader>;
  readonly ofAnnexes: Map<number, Annex>;
}

/** What each ledger says that it is. */
export async function readHeaders(inventory: Inventory): Promise<Headers> {
  const headers: Headers = { ofTopics: new Map(), ofCursors: new Map(), ofAnnexes: new Map() };
  await mapConcurrently([...inventory.ledgers.values()], READS_AT_ONCE, async (ledger) => {
    const block = await inventory.read(ledger, 0);
    const annex = block ? annexRecordIn(ledger.id, blockBody(block)) : await readFinished(inventory, ledger);
    if (annex) headers.ofAnnexes.set(ledger.id, annex);
    if (!block || annex) return;
    const body = blockBody(block);
    if (body[0] === TOPIC_TAG) headers.ofTopics.set(ledger.id, decodeLedgerHeader(block));
    const header = body[0] === CURSOR_TAG && records.CursorLogEntry.deserialize(body).header;
    if (header) headers.ofCursors.set(ledger.id, header);
  });
  return headers;
}
