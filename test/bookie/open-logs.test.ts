import assert from 'node:assert/strict';
import { deferred } from '../../lib/runtime/async.js';
import type { DiskFile } from '../../services/bookie/disk.js';
import { OpenLogs } from '../../services/bookie/open-logs.js';

describe('open entry logs', () => {
  function rig() {
    const world = { openings: 0, open: 0, isGone: false, gate: Promise.resolve() };
    const logs = new OpenLogs((logId) => {
      if (world.isGone) return Promise.reject(new Error('no such file'));
      world.openings++;
      world.open++;
      let isClosed = false;
      const file: Pick<DiskFile, 'read' | 'close'> = {
        async read() {
          await world.gate;
          assert(!isClosed, 'read after the close');
          return Buffer.of(logId);
        },
        close() {
          isClosed = true;
          world.open--;
          return Promise.resolve();
        },
      };
      return Promise.resolve(file as DiskFile);
    });
    return { world, logs, read: async (logId: number) => (await logs.read(logId, 0, 1))[0] };
  }

  it('are shared by reads, up to a bound', async () => {
    const { world, logs, read } = rig();
    assert.deepEqual([...(await Promise.all([read(1), read(2), read(1)])), await read(1)], [1, 2, 1, 1]);
    assert.equal(world.openings, 2);
    for (let logId = 0; logId < 100; logId++) await read(logId);
    assert.equal(world.open, 32);
    await logs.forget();
    assert.equal(world.open, 0);
  });

  it('stay open for a read under way, while the next finds that the file is gone', async () => {
    const { world, logs, read } = rig();
    const gate = deferred();
    world.gate = gate.promise;
    const slow = read(1);
    world.isGone = true;
    await logs.forget();
    await assert.rejects(read(1), /no such file/);
    gate.resolve();
    assert.equal(await slow, 1);
    world.isGone = false;
    assert.equal(await read(1), 1, 'a failure is not kept');
    await logs.forget();
    assert.equal(world.open, 0);
  });
});
