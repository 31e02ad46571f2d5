import { isDeepStrictEqual } from 'node:util';
import { records } from '../../../proto/records.js';
import type { World } from '../world/world.js';
import type { LedgerHistory } from './ledger-history.js';

/** Counts the happenings that show in the metadata. */
export function countMetadataChanges(world: World, history: LedgerHistory): void {
  const assignedShards = new Set<string>();
  const snapshots = new Set([0]);
  world.facts.on('stored', (key, value) => {
    const table = key.split('/')[2];
    if (!value) {
      if (table === 'ledgers') world.count('ledger deleted');
    } else if (table === 'shards') {
      if (assignedShards.has(key)) world.count('shard changed hands');
      assignedShards.add(key);
    } else if (table === 'segments') {
      if (records.SegmentRecord.deserialize(value).sealedAtMs > 0) world.count('topic ledger sealed');
    } else if (table === 'cursor-logs') {
      const { snapshotLedgerId } = records.CursorLogRecord.deserialize(value);
      if (!snapshots.has(snapshotLedgerId)) world.count('cursor snapshot installed');
      snapshots.add(snapshotLedgerId);
    }
  });
  history.onRecordChange(({ id, record }, previous) => {
    const fragments = record.fragments.map(({ firstEntry, ensemble }) => `${firstEntry} on ${ensemble.join(' ')}`);
    const end = record.state === 'closed' ? ` at ${record.lastEntry}` : '';
    world.trace(`ledger ${id} is ${record.state}${end}: ${fragments.join('; ')}`);
    if (previous.state === 'inRecovery' && record.state === 'closed') world.count('ledger recovered');
    if (previous.state === 'closed' && !isDeepStrictEqual(previous, record)) world.count('closed ledger repaired');
    if (previous.state === 'open' && record.state === 'open') world.count('ensemble changed');
  });
}
