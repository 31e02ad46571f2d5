import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { deferred, type Deferred } from '../../lib/runtime/async.js';
import { RangeSet } from '../../services/broker/cursors/range-set.js';
import { AckTimeouts } from '../../services/broker/dispatch/ack-timeouts.js';
import type { DueStream } from '../../services/broker/dispatch/sources.js';
import { DispatchRig, type Member } from './dispatch-rig.js';
import { payloadOf } from './raw-client.js';

// The slots of these keys are 64071 and 24227.
const [HIGH, LOW] = [{ partitionKey: 'hello' }, { partitionKey: 'a' }];
const sticky = (start: number, end: number) =>
  ({ type: 'Key_Shared', keySharing: { ranges: [{ start, end }], allowsDisorder: false } }) as const;
const knowsEnd = ({ told }: Member) => told.some(({ reachedEndOfTopic }) => reachedEndOfTopic);

/** Each write ends when the test resolves it. */
function holdWrites(rig: DispatchRig) {
  const writes: Deferred<void>[] = [];
  rig.save = () => {
    const write = deferred();
    writes.push(write);
    return write.promise;
  };
  return writes;
}

/** Defers every entry that names a time. Those in the list that it returns are due. */
function deferAll(rig: DispatchRig, skip: DueStream['skip'] = (offset) => offset) {
  const due: number[] = [];
  rig.topic.delays = {
    hasIndex: true,
    follow: () => ({
      defers: () => true,
      skip,
      peek: () => (due[0] === undefined ? undefined : { block: rig.blockAt(due[0]), offset: due[0] }),
      advance: () => due.shift(),
      close: () => undefined,
    }),
  };
  return due;
}

describe('dispatch, while redelivery counts are being written', () => {
  it('goes on with Shared, and sends each entry again once its own count is stored', async () => {
    const rig = new DispatchRig();
    const writes = holdWrites(rig);
    const member = rig.join({}, 100);
    rig.publish([{}, {}]);
    await rig.settle();
    rig.nack(member, [0]);
    rig.nack(member, [1]);
    rig.publish([{}]);
    await rig.settle();
    assert.deepEqual(member.received, [0, 1, 2]);
    writes[0]?.resolve();
    await rig.settle();
    assert.deepEqual(member.received, [0, 1, 2, 0]);
  });

  it('keeps the order for a Shared consumer that gives back everything', async () => {
    const rig = new DispatchRig();
    const writes = holdWrites(rig);
    const member = rig.join({}, 2);
    rig.publish([{}, {}, {}]);
    await rig.settle();
    rig.nack(member, []);
    member.consumer.grant(10);
    writes[0]?.resolve();
    await rig.settle();
    assert.deepEqual(member.received, [0, 1, 0, 1, 2]);
  });

  it("goes on with other consumers' keys, and keeps the given-back key in order though its consumer leaves", async () => {
    const rig = new DispatchRig();
    const writes = holdWrites(rig);
    const [giver, other] = [rig.join(sticky(64_071, 64_071), 10), rig.join(sticky(0, 64_070), 10)];
    rig.publish([HIGH, HIGH]);
    await rig.settle();
    rig.nack(giver, [0]);
    rig.publish([HIGH, LOW]);
    assert.deepEqual([giver.received, other.received], [[0, 1], [3]]);
    giver.consumer.close();
    const heir = rig.join(sticky(64_071, 64_071), 10);
    await rig.settle();
    assert.deepEqual(heir.received, []);
    writes[0]?.resolve();
    await rig.settle();
    assert.deepEqual(heir.received, [0, 1, 2]);
  });

  for (const type of ['Shared', 'Key_Shared'] as const) {
    it(`sends an entry of ${type} once, and no sooner, if dispatch starts again meanwhile`, async () => {
      const rig = new DispatchRig();
      const writes = holdWrites(rig);
      const member = rig.join({ type }, 100);
      rig.publish([HIGH, HIGH]);
      await rig.settle();
      rig.nack(member, [1]);
      rig.subscription.group?.rewind();
      await rig.settle();
      assert.deepEqual(member.received, [0, 1]);
      writes[0]?.resolve();
      await rig.settle();
      assert.deepEqual(member.received, [0, 1, 0, 1]);
    });
  }
});

describe('dispatch, with due entries ahead of where it reads', () => {
  afterEach(() => {
    mock.timers.reset();
  });

  it('loses none that comes back while the log is being skipped', async () => {
    mock.timers.enable({ apis: ['Date'], now: 1e12 });
    const rig = new DispatchRig();
    const skipped = deferred<number>();
    const due = deferAll(rig, () => skipped.promise);
    rig.isCold = () => true;
    rig.publish([{ deliverAtTime: 1e12 + 1 }]);
    const [leaver, stayer] = [rig.join({}, 1), rig.join({})];
    await rig.settle();
    mock.timers.tick(1);
    due.push(0);
    rig.subscription.resume();
    assert.deepEqual(leaver.received, [0]);
    stayer.consumer.grant(1);
    leaver.consumer.close();
    skipped.resolve(1);
    await rig.settle();
    assert.deepEqual(stayer.received, [0]);
  });

  it("keeps a key's undelayed entries in order, when more wait than it lists", async () => {
    mock.timers.enable({ apis: ['Date'], now: 1e12 });
    const rig = new DispatchRig({ unackedPerConsumerMax: 0, unackedPerSubscriptionMax: 0 });
    const due = deferAll(rig);
    const [plain, delayed] = [payloadOf(0, '', HIGH), payloadOf(0, '', { ...HIGH, deliverAtTime: 1e12 + 1 })];
    const stalled = rig.join(sticky(64_071, 64_071));
    const flowing = rig.join(sticky(0, 64_070), 1);
    rig.publish(Array.from({ length: 199_999 }, () => plain));
    await rig.settle();
    const read = deferred<ReturnType<typeof rig.blockAt>>();
    rig.fetch = () => read.promise;
    rig.isCold = () => true;
    rig.publish([plain, delayed, plain, delayed]);
    mock.timers.tick(1);
    due.push(200_000, 200_002);
    rig.subscription.resume();
    rig.isCold = () => false;
    stalled.consumer.grant(1e6);
    read.resolve(rig.blockAt(199_999));
    await rig.settle();
    assert.deepEqual(flowing.received, []);
    assert.deepEqual(stalled.received.slice(199_999), [200_000, 200_002, 199_999, 200_001]);
  });
});

describe('the end of a terminated topic', () => {
  /** Of four entries, which the log no longer holds, compaction has kept the second. */
  function compacted() {
    const rig = new DispatchRig();
    for (let count = 0; count < 4; count++) rig.publish([{}]);
    rig.trim();
    const cached = (offset: number) => (offset === 1 ? rig.blockAt(1) : offset < 1 ? 1 : 4);
    rig.topic.compaction = { viewFor: () => ({ endOffset: 4, cached, fetch: () => assert.fail() }) };
    rig.topic.isTerminated = true;
    return rig;
  }

  it('is told to a compacted reader once it has acknowledged each survivor, and not before', async () => {
    const rig = compacted();
    const member = rig.join({ type: 'Exclusive', readsCompacted: true });
    rig.subscription.resume();
    member.consumer.grant(10);
    await rig.settle();
    assert.deepEqual([member.received, knowsEnd(member)], [[1], false]);
    rig.ack(member, [1]);
    assert(knowsEnd(member));
  });

  it('is told to a compacted reader that had no permits left at its last ack', async () => {
    const rig = compacted();
    rig.gaps = [];
    const member = rig.join({ type: 'Exclusive', readsCompacted: true }, 1);
    await rig.settle();
    rig.ack(member, [1]);
    member.consumer.grant(1);
    assert(knowsEnd(member));
  });

  it('is told at once to any other consumer, if retention has removed everything', () => {
    const rig = compacted();
    const member = rig.join({ type: 'Exclusive' });
    rig.subscription.resume();
    assert(knowsEnd(member));
  });
});

describe('ack time-outs', () => {
  afterEach(() => {
    mock.timers.reset();
  });

  it('look at ranges, and take back a bounded number at a time, however much an Exclusive consumer holds', () => {
    mock.timers.enable({ apis: ['setInterval'] });
    const unacked = new RangeSet();
    const lots: [first: number | undefined, count: number][] = [];
    const timeouts = new AckTimeouts(8000, [{ unacked }], (_, offsets) => {
      lots.push([offsets[0], offsets.length]);
      for (const offset of offsets) unacked.remove(offset);
    });
    unacked.add(0, 1e12);
    mock.timers.tick(8000);
    unacked.remove(0, 5e11);
    mock.timers.tick(2000);
    timeouts.close();
    assert.deepEqual(lots, [
      [5e11, 100_000],
      [5e11 + 100_000, 100_000],
    ]);
  });
});

describe('a seek', () => {
  it('leaves alone a subscription that was deleted and made anew while it read', async () => {
    const { subscription, cursors } = new DispatchRig();
    const seeking = subscription.seek(0);
    cursors.unsubscribe('s', false);
    const successor = cursors.create('s', new Map());
    await assert.rejects(seeking, /has been deleted/);
    assert.equal(cursors.get('s'), successor);
  });
});
