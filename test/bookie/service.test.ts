import assert from 'node:assert/strict';
import { readFileSync, truncateSync } from 'node:fs';
import { status } from '@grpc/grpc-js';
import { block, blocks, Connection, flipBit, TestBookie } from './harness.js';

describe('a bookie', () => {
  let bookie: TestBookie;
  beforeEach(async () => (bookie = await TestBookie.start({ zone: 'z1' })));
  afterEach(() => bookie.close());

  for (const place of ['the write cache', 'an entry log']) {
    describe(`with blocks in ${place}`, () => {
      async function store(frame: Buffer[]) {
        assert.deepEqual(await bookie.client.add(frame), []);
        if (place === 'an entry log') await bookie.restart();
      }
      const tens = (ledgerId: number, firstEntry: number) => block(ledgerId, firstEntry, { entryCount: 10 });

      it('reads from the block that contains an entry, within the limits asked for', async () => {
        await store([tens(1, 0), tens(2, 0), tens(1, 10), tens(1, 20), tens(2, 10)]);
        const read = async (entry: number, limits = {}) => (await bookie.client.read(1, entry, limits)).blocks;
        assert.deepEqual(await read(15), Buffer.concat([tens(1, 10), tens(1, 20)]));
        assert.deepEqual(await read(0, { lastEntry: 19 }), Buffer.concat([tens(1, 0), tens(1, 10)]));
        assert.deepEqual(await read(0, { bytesMax: 250 }), Buffer.concat([tens(1, 0), tens(1, 10)]));
        assert.deepEqual(await read(29, { bytesMax: 1 }), tens(1, 20));
        assert.equal(await bookie.client.outcome(1, 30), 'absent');
        assert.equal(await bookie.client.outcome(3, 0), 'absent');
      });

      it('stops at a hole, and lets it be filled later', async () => {
        await store([tens(1, 0), tens(1, 30)]);
        assert.deepEqual((await bookie.client.read(1, 0)).blocks, tens(1, 0));
        assert.equal(await bookie.client.outcome(1, 29), 'absent');
        assert.deepEqual(await bookie.client.add([tens(1, 20), tens(1, 10)]), []);
        const whole = Buffer.concat([0, 10, 20, 30].map((entry) => tens(1, entry)));
        assert.deepEqual((await bookie.client.read(1, 0)).blocks, whole);
        await bookie.restart();
        assert.deepEqual((await bookie.client.read(1, 0)).blocks, whole);
      });

      it('acknowledges an identical duplicate, and refuses any other overlap', async () => {
        await store([tens(1, 10)]);
        const otherBytes = block(1, 10, { entryCount: 10, text: 'other' });
        const around = block(1, 0, { entryCount: 40 });
        const frame = [tens(1, 10), otherBytes, tens(1, 5), tens(1, 19), around, tens(1, 20), tens(1, 20)];
        assert.deepEqual(await bookie.client.add(frame), ['1 conflict', '2 conflict', '3 conflict', '4 conflict']);
        assert.deepEqual((await bookie.client.read(1, 10)).blocks, Buffer.concat([tens(1, 10), tens(1, 20)]));
        assert.equal(await bookie.client.outcome(1, 9), 'absent');
      });

      it('takes only recovery adds once fenced, and reports the highest last add confirmed', async () => {
        await store([tens(1, 0), tens(1, 10)]);
        assert.equal(await bookie.client.fence(1), 9);
        assert.deepEqual(await bookie.client.add([tens(1, 10), tens(2, 0), tens(1, 20)]), ['0 fenced', '2 fenced']);
        assert.deepEqual(await bookie.client.add([tens(1, 10), tens(1, 20)], true), []);
        assert.equal(await bookie.client.fence(1), 19);
      });
    });
  }

  it('is listed while it runs, and keeps its id over a restart', async () => {
    const { id } = bookie.service;
    await bookie.restart();
    const listed = (await bookie.region.nodes('bookie').list()).map(({ name, value }) => [
      name,
      value.address,
      value.zone,
    ]);
    assert.deepEqual(listed, [[id, bookie.service.address, 'z1']]);
    await bookie.stop();
    assert.deepEqual(await bookie.region.nodes('bookie').list(), []);
  });

  it('keeps a fence on a ledger that it has never seen, set by a fence or by a read', async () => {
    assert.equal(await bookie.client.fence(1), -1);
    assert.equal((await bookie.client.read(2, 0, { fence: true })).outcome, 'absent');
    await bookie.restart();
    assert.deepEqual(await bookie.client.add([block(1, 0), block(2, 0), block(3, 0)]), ['0 fenced', '1 fenced']);
  });

  it('refuses a damaged block and keeps its neighbours', async () => {
    const damaged = block(1, 1).fill(0, 50, 51);
    assert.deepEqual(await bookie.client.add([block(1, 0), damaged, block(2, 0)]), ['1 damaged']);
    assert.deepEqual(await bookie.client.readAll(1), [block(1, 0)]);
    assert.deepEqual(await bookie.client.readAll(2), [block(2, 0)]);
  });

  it('ends a stream whose frame is not whole blocks, after answering the frames before it', async () => {
    const good = bookie.client.add([block(1, 0)]);
    const bad = bookie.client.add([block(1, 1), block(1, 2).subarray(0, 70)]);
    await assert.rejects(bad, { code: status.INVALID_ARGUMENT, details: 'the frame has no whole block at byte 100' });
    assert.deepEqual(await good, []);
    assert.deepEqual(await bookie.client.readAll(1), [block(1, 0)]);
  });

  it('answers no call that is meant for another bookie', async () => {
    const stranger = new Connection({ address: bookie.service.address, id: 'another' });
    const refusal = { code: status.FAILED_PRECONDITION };
    await assert.rejects(stranger.add([block(1, 0)]), refusal);
    await assert.rejects(stranger.read(1, 0, { fence: true }), refusal);
    await assert.rejects(stranger.fence(1), refusal);
    stranger.close();
    assert.deepEqual(await bookie.client.add([block(1, 0, { text: 'not fenced, no conflict' })]), []);
  });

  it('takes a frame larger than its write cache, and the frames queued behind it, in order', async () => {
    const large = blocks(1, 4, (6 << 20) - 40);
    const small = blocks(2, 300, 40_000);
    const replies = [bookie.client.add(large), ...small.map((one) => bookie.client.add([one, block(2, 0)]))];
    assert.deepEqual(await Promise.all(replies), [[], ...small.map(() => ['1 conflict'])]);
    assert.ok(Buffer.concat(await bookie.client.readAll(1)).equals(Buffer.concat(large)));
    assert.ok(Buffer.concat(await bookie.client.readAll(2)).equals(Buffer.concat(small)));
  });

  describe('with damaged data', () => {
    let log: string;
    beforeEach(async () => {
      await bookie.client.add(blocks(1, 3));
      await bookie.stop();
      log = bookie.entryLogs().join();
    });
    const outcomes = () => Promise.all([0, 1, 2, 3].map((entry) => bookie.client.outcome(1, entry)));

    it('says unknown for a block with a flipped bit, and serves the others', async () => {
      flipBit(log, readFileSync(log).indexOf(block(1, 1)) + 60);
      await bookie.restart();
      assert.deepEqual(await outcomes(), ['found', 'unknown', 'found', 'absent']);
      assert.deepEqual((await bookie.client.read(1, 0)).blocks, block(1, 0));
      assert.deepEqual(await bookie.client.add([block(1, 1)], true), ['0 conflict']);
    });

    it("says unknown whichever byte of a block's header is damaged", async () => {
      const at = readFileSync(log).indexOf(block(1, 1));
      await bookie.restart();
      for (let offset = 0; offset < 40; offset++) {
        flipBit(log, at + offset);
        const { outcome, unreadableThrough } = await bookie.client.read(1, 1);
        assert.equal(outcome, 'unknown', `byte ${offset}`);
        if (unreadableThrough > 1) assert.equal(await bookie.client.outcome(1, 2), 'unknown', `byte ${offset}`);
        flipBit(log, at + offset);
      }
    });

    it('says unknown for what an entry log has lost', async () => {
      truncateSync(log, 30);
      await bookie.restart();
      assert.deepEqual(await outcomes(), ['unknown', 'unknown', 'unknown', 'absent']);
    });
  });
});
