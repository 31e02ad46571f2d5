import assert from 'node:assert/strict';
import { SealBursts } from '../../services/offloader/seal-bursts.js';

/** The seconds in which an upload would have to wait. */
function heldSeconds(
  sealsInSecond: (second: number) => number,
  openingsInSecond: (second: number) => number = () => 0,
) {
  const bursts = new SealBursts();
  return Array.from({ length: 120 }, (_, second) => second).filter((second) => {
    const seals = sealsInSecond(second);
    for (let seal = 0; seal < seals; seal++) bursts.noteSeal(1000 * (second + seal / seals));
    const openings = openingsInSecond(second);
    for (let opening = 0; opening < openings; opening++) bursts.noteOpening(1000 * (second + opening / openings));
    return bursts.waitMs(1000 * second + 999) > 0;
  });
}

describe('a burst of seals', () => {
  it('holds uploads until it ends, each time', () => {
    const held = heldSeconds((second) => (second % 70 < 3 ? 500 : 0));
    assert.deepEqual(held, [0, 1, 2, 3, 70, 71, 72, 73]);
  });

  it('holds them for 30 s if it goes on', () => {
    assert.equal(heldSeconds(() => 500).length, 30);
  });

  it('holds them for at most half of the time if it keeps coming back', () => {
    assert(heldSeconds((second) => (second % 5 < 3 ? 500 : 0)).length <= 60);
  });

  it('lasts while the new ledgers are opened, which alone hold nothing', () => {
    const held = heldSeconds(
      (second) => (second < 3 ? 500 : 0),
      (second) => (second % 70 < 6 ? 500 : 0),
    );
    assert.deepEqual(held, [0, 1, 2, 3, 4, 5, 6]);
  });

  it('is not a steady trickle', () => {
    assert.equal(heldSeconds(() => 40).length, 0);
  });
});
