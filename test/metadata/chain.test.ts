import assert from 'node:assert/strict';
import { ANYWHERE } from '../../lib/ledger/placement.js';
import { chainAfter, chainBefore, type Piece } from '../../services/broker/restore/chain.js';
import { HeldLedger } from '../../services/broker/restore/held-ledger.js';

const piece = (ledgerId: number, predecessor: number, startOffset: number, endOffset: number): Piece => ({
  ledgerId,
  predecessor,
  startOffset,
  endOffset,
});
const NO_ARCHIVE = { ledgerId: 0, endOffset: 0 };

describe("a topic's log, pieced together from the bookies", () => {
  it('drops the entries that a recovery ruled out, even where the next ledger is empty', () => {
    assert.deepEqual(chainAfter(NO_ARCHIVE, [piece(1, 0, 0, 12), piece(2, 1, 10, 21), piece(3, 2, 20, 20)]), [
      piece(1, 0, 0, 10),
      piece(2, 1, 10, 20),
    ]);
  });

  it('takes the newest of two ledgers with one predecessor, and nothing that followed the other', () => {
    const pieces = [piece(1, 0, 0, 10), piece(2, 1, 10, 15), piece(3, 2, 15, 20), piece(4, 1, 10, 15)];
    assert.deepEqual(chainAfter(NO_ARCHIVE, pieces), [pieces[0], pieces[3]]);
  });

  it('prefers a successor that has entries to an empty one with a later stamp', () => {
    const pieces = [piece(1, 0, 0, 10), piece(2, 1, 10, 15), piece(3, 1, 10, 10)];
    assert.deepEqual(chainAfter(NO_ARCHIVE, pieces), [pieces[0], pieces[1]]);
  });

  it('keeps the place of a lost tail, and stops before a lost ledger', () => {
    assert.deepEqual(chainAfter(NO_ARCHIVE, [piece(1, 0, 0, 8), piece(2, 1, 10, 20)]), [
      piece(1, 0, 0, 10),
      piece(2, 1, 10, 20),
    ]);
    assert.deepEqual(chainAfter({ ledgerId: 1, endOffset: 10 }, [piece(3, 2, 20, 30)]), []);
  });

  it('takes offloaded ledgers back only as far as they are all there', () => {
    const pieces = [piece(1, 0, 0, 10), piece(3, 2, 20, 31), piece(4, 3, 30, 40)];
    assert.deepEqual(chainBefore({ ledgerId: 4, endOffset: 40 }, pieces), [piece(3, 2, 20, 30), pieces[2]]);
  });

  it('names, for each stretch of a ledger, the bookies that hold it', () => {
    const ledger = new HeldLedger(1, undefined);
    ledger.note('a', [0, 4]);
    ledger.note('b', [0, 9, 12, 13]);
    ledger.note('c', [3, 9]);
    assert.deepEqual([ledger.lastUnbroken, ledger.isBroken], [9, true]);
    const { fragments } = ledger.toRecord({ lastEntry: 11, sizeBytes: 1 }, '', {
      ...ANYWHERE,
      writeQuorum: 2,
      ackQuorum: 2,
    });
    assert.deepEqual(fragments, [
      { firstEntry: 0, ensemble: ['a', 'b'] },
      { firstEntry: 5, ensemble: ['b', 'c'] },
    ]);
  });
});
