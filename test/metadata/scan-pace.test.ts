import assert from 'node:assert/strict';
import { syncBuiltinESMExports } from 'node:module';
import { mock } from 'node:test';
import timers from 'node:timers/promises';
import { ScanPace, UNRESTED_RECORDS } from '../../lib/metadata/scan-pace.js';

describe('the pace of a long scan', () => {
  afterEach(() => {
    mock.restoreAll();
    syncBuiltinESMExports();
  });

  it('rests in proportion to a page, within a bound, and tells its rests from its work', async () => {
    let nowMs = 0;
    mock.method(performance, 'now', () => nowMs);
    mock.method(timers, 'setTimeout', (waitMs: number) => Promise.resolve((nowMs += waitMs)));
    syncBuiltinESMExports();
    const pace = new ScanPace(4, new AbortController().signal);
    const restedMs: number[] = [];
    for (const [workMs, records, mayRest] of [
      [10, UNRESTED_RECORDS, true],
      [10, 1, true],
      [10, 1, false],
      [5, 1, true],
      [60_000, 1, true],
    ] as const) {
      nowMs += workMs;
      await pace.endPage(records, mayRest);
      restedMs.push(pace.restedMs);
    }
    assert.deepEqual(restedMs, [0, 40, 40, 60, 560]);
  });
});
