import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { LedgerTable } from '../../services/bookie/ledger-table.js';

describe("a bookie's table of ledgers", () => {
  it('gives a page in order without looking at the rest', () => {
    const table = new LedgerTable();
    for (let index = 0; index < 1000; index++) table.ensure((index * 7) % 1000);
    const get = mock.method(table.byId, 'get');
    const [one, two] = table.after(499);
    assert.deepEqual([one?.id, two?.id, get.mock.callCount()], [500, 501, 2]);
  });

  it('is walked once through, though ledgers come and go meanwhile', () => {
    const table = new LedgerTable();
    for (const id of [10, 20, 30, 40, 50]) table.ensure(id);
    const seen: number[] = [];
    for (const { id } of table.after(-1)) {
      seen.push(id);
      if (id === 20) for (const gone of [10, 20, 30]) table.remove(table.ensure(gone));
      if (id === 40) for (const added of [5, 45]) table.ensure(added);
    }
    assert.deepEqual(seen, [10, 20, 40, 45, 50]);
    table.remove(table.ensure(45));
    table.ensure(45);
    assert.deepEqual(
      Array.from(table.newestFirst(), ({ id }) => id),
      [50, 45, 40, 5],
    );
  });
});
