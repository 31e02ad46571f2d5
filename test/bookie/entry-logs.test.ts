import assert from 'node:assert/strict';
import type { Folder } from '../../services/bookie/disk.js';
import { EntryLogs } from '../../services/bookie/entry-logs.js';
import { Ledger } from '../../services/bookie/ledger.js';

describe('an entry log that is mostly dead', () => {
  it('is left while it holds very many small ledgers, unless space is short', async () => {
    const logs = await EntryLogs.open({ list: () => Promise.resolve([]) } as unknown as Folder, 1 << 30, []);
    function write(ledger: Ledger, sizeBytes: number) {
      logs.assign(ledger, logs.reserve(1, sizeBytes), sizeBytes);
      return ledger;
    }
    const small = Array.from({ length: 3000 }, (_, id) => write(write(new Ledger(id, false), 50), 50));
    logs.release(write(new Ledger(5000, false), 8 << 20));
    const due = () => logs.sparsest(new Set(), Infinity);
    assert.equal(due(), undefined);
    logs.isShortOfSpace = true;
    assert.equal(due(), 1);
    logs.isShortOfSpace = false;

    for (const ledger of small.splice(0, 500)) logs.release(ledger);
    const half = { firstEntry: 0, lastEntry: 0, logId: 1, offset: 0, sizeBytes: 50 };
    for (const ledger of small.slice(0, 500)) logs.withdraw(ledger, half);
    assert.equal(due(), undefined);
    for (const ledger of small.slice(0, 500)) logs.withdraw(ledger, half);
    assert.equal(due(), 1);
  });
});
