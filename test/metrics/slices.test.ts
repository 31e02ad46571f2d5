import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { Slices } from '../../lib/runtime/slices.js';

/** The last slice of each pass, on a clock that only the passes and the other work move. */
async function lastSlicesMs(passes: number, otherWorkMs: number): Promise<number[]> {
  let nowMs = 0;
  const clock = mock.method(performance, 'now', () => nowMs);
  let other = setImmediate(function work() {
    nowMs += otherWorkMs;
    other = setImmediate(work);
  });
  async function pass(): Promise<number> {
    const slices = new Slices();
    const lengthsMs: number[] = [];
    while (lengthsMs.length < 20) {
      await slices.next();
      const startMs = nowMs;
      while (!slices.isOver) nowMs += 0.5;
      lengthsMs.push(nowMs - startMs);
    }
    return lengthsMs.at(-1) ?? NaN;
  }
  return Promise.all(Array.from({ length: passes }, pass)).finally(() => {
    clearImmediate(other);
    clock.mock.restore();
  });
}

describe('the slices of long passes', () => {
  it('stay short in an idle process, however many passes there are', async () => {
    assert.deepEqual(await lastSlicesMs(10, 0), Array(10).fill(1));
  });

  it('grow with the other work, within one bound for all', async () => {
    assert.deepEqual(await lastSlicesMs(1, 40), [10]);
    assert.deepEqual(await lastSlicesMs(5, 1000), [5, 5, 5, 5, 5]);
  });
});
