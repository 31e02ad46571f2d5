import assert from 'node:assert/strict';
import fc from 'fast-check';
import { ANYWHERE } from '../../lib/ledger/placement.js';
import type { Row } from '../../lib/metadata/table.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import { Ledger } from '../../services/bookie/ledger.js';
import type { RepairParts } from '../../services/bookie/repair/parts.js';
import { isPlainlySound, planRepair } from '../../services/bookie/repair/plan.js';
import type { Survey } from '../../services/bookie/repair/survey.js';

const BOOKIES = ['a', 'b', 'c', 'd'];
const mostly = <Value>(usual: Value, ...others: Value[]) =>
  fc.oneof({ weight: 6, arbitrary: fc.constant(usual) }, fc.constantFrom(...others));

describe('repair', () => {
  it('passes over a ledger only if its plan would be empty', async () => {
    const bookie = fc.record({
      health: mostly('up', 'draining', 'away', 'lost', 'limbo'),
      isReadOnly: mostly(false, true),
    });
    const world = fc.record({
      bookies: fc.array(bookie, { minLength: 4, maxLength: 4 }),
      state: mostly('closed', 'open', 'inRecovery'),
      ensembles: fc.array(fc.subarray(BOOKIES, { minLength: 2, maxLength: 3 }), { minLength: 1, maxLength: 2 }),
      writeQuorum: fc.constantFrom(2, 3),
      held: fc.constantFrom([], [0, 1, 2], [0, 1, 2], [0, 1, 2, 3], [0, 1], [1, 2], [0, 2]),
      othersHoldThrough: fc.constantFrom(1, 2),
    });
    let passedOver = 0;
    const property = fc.asyncProperty(
      world,
      async ({ bookies, state, ensembles, writeQuorum, held, othersHoldThrough }) => {
        const own = new Ledger(7, false);
        for (const entry of held) own.hold(entry, entry);
        const entries = bookies.map((one, at) => ({
          ...one,
          id: BOOKIES[at],
          isListed: true,
          zone: '',
          rack: '',
          group: 'default',
        }));
        const get = (id: string) => entries.find((entry) => entry.id === id);
        const parts = {
          bookieId: 'a',
          storage: { ledgers: { byId: new Map(held.length > 0 ? [[7, own]] : []) }, space: {} },
          presence: { healthOf: (id: string) => get(id)?.health, roster: { get, entries: () => entries } },
        } as unknown as RepairParts;
        const fragments = ensembles.map((ensemble, firstEntry) => ({ firstEntry, ensemble }));
        const value = { ...ANYWHERE, state, fragments, writeQuorum, ackQuorum: 2, lastEntry: 2, standIns: [] };
        const row = { name: '7', value } as unknown as Row<LedgerRecord>;
        if (!isPlainlySound(parts, row)) return;
        passedOver++;
        const survey = { runsOf: () => Promise.resolve([{ first: 0, last: othersHoldThrough }]) } as unknown as Survey;
        assert.deepEqual(await planRepair(parts, row, survey), {
          holes: [],
          joins: [],
          isWeak: false,
          isSurplus: false,
        });
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 3000 });
    assert(passedOver > 50, `${passedOver} were passed over`);
  });
});
