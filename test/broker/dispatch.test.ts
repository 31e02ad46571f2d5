import assert from 'node:assert/strict';
import { mock } from 'node:test';
import fc from 'fast-check';
import { DEFAULT_POLICIES } from '../../lib/metadata/policies.js';
import type { ConsumerIdentity } from '../../services/broker/topic/consumer.js';
import { DispatchRig, type Member } from './dispatch-rig.js';
import { payloadOf } from './raw-client.js';

const KEYED = { type: 'Key_Shared' } as const;
const keyed = (...keys: (string | number)[]) => keys.map((key) => ({ partitionKey: String(key) }));
const upTo = (count: number) => Array.from({ length: count }, (_, index) => index);
const sticky = (start: number, end: number) => ({
  ...KEYED,
  keySharing: { ranges: [{ start, end }], allowsDisorder: false },
});
const actives = ({ told }: Member) => told.map(({ activeConsumerChange }) => activeConsumerChange?.isActive);

const step = fc.record({
  kind: fc.constantFrom('publish', 'publish', 'join', 'leave', 'grant', 'grant', 'ack', 'ack', 'nack', 'settle'),
  who: fc.nat(),
  numbers: fc.array(fc.nat(11), { minLength: 1, maxLength: 6 }),
});

/** Plays the steps, checking each delivery, and then lets the members take everything. */
async function churn(
  identity: Partial<ConsumerIdentity>,
  steps: readonly ReturnType<typeof step.generate>['value'][],
  isCold: boolean,
) {
  const rig = new DispatchRig({ unackedPerConsumerMax: 5, unackedPerSubscriptionMax: 12 });
  rig.isCold = () => isCold;
  const members: Member[] = [];
  const keys: number[] = [];
  const acked = new Set<number>();
  const holders = new Map<number, Member>();
  const nacks = new Map<number, number>();
  const faults: string[] = [];
  const heldBy = (member: Member) => [...holders].filter(([, holder]) => holder === member).map(([offset]) => offset);
  const release = (offsets: number[]) => offsets.filter((offset) => holders.delete(offset));
  const ack = (member: Member, offsets: number[]) => {
    for (const offset of release(offsets)) acked.add(offset);
    rig.ack(member, offsets);
  };
  rig.onDelivery = (member, offset, count) => {
    if (acked.has(offset) || holders.has(offset)) faults.push(`${offset} came twice`);
    if (count !== (nacks.get(offset) ?? 0)) faults.push(`${offset} has the count ${count}`);
    if (heldBy(member).length >= 5 || holders.size >= 12) faults.push(`${offset} is over a limit`);
    keys.forEach((key, other) => {
      if (identity.type !== 'Key_Shared' || key !== keys[offset] || other === offset || acked.has(other)) return;
      if (holders.has(other) ? holders.get(other) !== member : other < offset) faults.push(`${offset} passed ${other}`);
    });
    holders.set(offset, member);
  };
  for (const { kind, who, numbers } of steps) {
    const member = members[who % members.length];
    const some = member ? heldBy(member).filter((_, index) => numbers.includes(index)) : [];
    if (kind === 'publish') {
      keys.push(...numbers);
      rig.publish(keyed(...numbers));
    } else if (kind === 'settle') await rig.settle();
    else if (kind === 'join' || !member) members.push(rig.join(identity));
    else if (kind === 'grant') member.consumer.grant(numbers.length);
    else if (kind === 'ack') ack(member, some);
    else if (kind === 'leave') {
      release(heldBy(member));
      members.splice(members.indexOf(member), 1);
      member.consumer.close();
    } else if (some.length > 0) {
      for (const offset of release(some)) nacks.set(offset, (nacks.get(offset) ?? 0) + 1);
      rig.nack(member, some);
    }
  }
  if (members.length === 0) members.push(rig.join(identity));
  for (const { consumer } of members) consumer.grant(10_000);
  do {
    for (const member of members) ack(member, heldBy(member));
    await rig.settle();
  } while (holders.size > 0);
  assert.deepEqual(faults, []);
  assert.equal(acked.size, keys.length);
  assert.equal(rig.subscription.group?.unackedMessages, 0);
}

describe('dispatch', () => {
  afterEach(() => {
    mock.timers.reset();
  });

  for (const type of ['Shared', 'Key_Shared'] as const) {
    it(`keeps every promise of ${type} while same-named consumers join, leave, stall and give back`, async () => {
      const steps = fc.array(step, { minLength: 30, maxLength: 150, size: 'max' });
      await fc.assert(
        fc.asyncProperty(steps, fc.boolean(), (some, isCold) => churn({ type }, some, isCold)),
        { seed: 5, numRuns: 300 },
      );
    });
  }

  it('lets other keys flow while one is held unacknowledged, and consumers are added and bounced', async () => {
    const rig = new DispatchRig();
    const first = rig.join(KEYED, 10_000);
    rig.publish(keyed(...upTo(100)));
    await rig.settle();
    rig.join({ ...KEYED, name: 'bounced' }, 10_000).consumer.close();
    const second = rig.join({ ...KEYED, name: 'second' }, 10_000);
    rig.publish(keyed(...upTo(100)));
    const [held, ...others] = upTo(100).filter((key) => !first.received.includes(100 + key));
    assert(held !== undefined);
    assert.equal(second.received.length, 0);
    rig.ack(
      first,
      upTo(100).filter((key) => key !== held),
    );
    assert.deepEqual(
      second.received,
      others.map((key) => 100 + key),
    );
    rig.ack(first, [held]);
    assert.equal(second.received.at(-1), 100 + held);
  });

  it('goes on past a stalled consumer for longer than it lists what waits, and then gives that one all in order', async () => {
    const rig = new DispatchRig({ unackedPerConsumerMax: 0, unackedPerSubscriptionMax: 0 });
    // The slots of these keys are 64071 and 24227.
    const payloads = ['hello', 'a'].map((partitionKey) => payloadOf(0, '', { partitionKey }));
    const [stalled, flowing] = [rig.join(sticky(64_071, 64_071)), rig.join(sticky(0, 64_070), 1e6)];
    for (let blocks = 0; blocks < 500; blocks++)
      rig.publish(upTo(1000).map((index) => payloads[index % 2] ?? assert.fail()));
    await rig.settle();
    assert.deepEqual(
      flowing.received,
      upTo(250_000).map((index) => 2 * index + 1),
    );
    const [lane] = rig.subscription.group?.dispatcher.router.lanes?.() ?? [];
    assert.equal([...(lane?.offsets.ranges() ?? [])].length, 200_000);
    stalled.consumer.grant(1e6);
    assert.deepEqual(
      stalled.received,
      upTo(250_000).map((index) => 2 * index),
    );
    assert.equal(flowing.received.length, 250_000);
  });

  it('splits keys evenly, and moves to a new consumer only its own share', async () => {
    const rig = new DispatchRig();
    const owners = async (members: Member[]) => {
      const firstOffset = rig.endOffset;
      rig.publish(keyed(...upTo(20_000)));
      await rig.settle();
      const ownerOf: number[] = [];
      members.forEach((member, index) => {
        const offsets = member.received.splice(0);
        assert(Math.abs(offsets.length / (20_000 / members.length) - 1) < 0.15, `a share of ${offsets.length}`);
        for (const offset of offsets) ownerOf[offset - firstOffset] = index;
        rig.ack(member, offsets);
      });
      return ownerOf;
    };
    const members = upTo(16).map(() => rig.join(KEYED, 1e6));
    const before = await owners(members);
    const after = await owners([...members, rig.join(KEYED, 1e6)]);
    assert(after.every((owner, key) => owner === 16 || owner === before[key]));
  });

  it('keeps a slot that no sticky consumer has named for the one that names it later', async () => {
    const rig = new DispatchRig();
    const low = rig.join(sticky(0, 30_000), 10);
    rig.publish(keyed('hello', 'a', 'hello'));
    await rig.settle();
    assert.throws(() => rig.join(sticky(30_000, 65_535)), /overlaps \[0, 30000]/);
    assert.throws(() => rig.join(sticky(40_000, 65_536)), /not a hash range/);
    assert.throws(() => rig.join(KEYED), /are sticky, not auto-split/);
    assert.deepEqual([low.received, rig.join(sticky(30_001, 65_535), 10).received], [[1], [0, 2]]);
  });

  it("sends a message's chunks to one consumer, and goes on with the others while that one has no permits", async () => {
    const rig = new DispatchRig({ unackedPerConsumerMax: 2 });
    const chunk = (chunkUuid: string, chunkIndex: number) => ({ chunkUuid, chunkIndex, chunkCount: 3 });
    const [slow, quick] = [rig.join({}, 1), rig.join({}, 10)];
    rig.publish([chunk('x', 0), chunk('y', 0), chunk('x', 1), chunk('y', 1), chunk('x', 2), chunk('y', 2), {}]);
    await rig.settle();
    assert.deepEqual([slow.received, quick.received], [[0], [1, 3, 5, 6]]);
    slow.consumer.grant(5);
    assert.deepEqual(slow.received, [0, 2, 4]);
  });

  it('finishes a chunked message at the consumer that began it, though its key has moved', async () => {
    const rig = new DispatchRig();
    const chunks = (chunkIndex: number) =>
      upTo(20).map((key) => ({ partitionKey: String(key), chunkUuid: String(key), chunkIndex, chunkCount: 2 }));
    const first = rig.join(KEYED, 100);
    rig.publish(chunks(0));
    await rig.settle();
    const second = rig.join({ ...KEYED, name: 'second' }, 100);
    rig.publish([...chunks(1), ...keyed(...upTo(20))]);
    assert.deepEqual([first.received.slice(0, 40), second.received], [upTo(40), []]);
    rig.ack(first, upTo(40));
    assert(second.received.length > 0);
    assert.equal(first.received.length + second.received.length, 60);
  });

  for (const type of ['Shared', 'Key_Shared'] as const) {
    it(`sends all of a message's chunks again when one is given back on ${type}`, async () => {
      const rig = new DispatchRig();
      const chunk = (chunkUuid: string, chunkIndex: number) => ({ chunkUuid, chunkIndex, chunkCount: 2 });
      const member = rig.join({ type }, 100);
      rig.publish([chunk('x', 0), chunk('y', 0), {}, chunk('x', 1), chunk('y', 1)]);
      await rig.settle();
      rig.nack(member, [3]);
      await rig.settle();
      assert.deepEqual(member.received.slice(5), [0, 3]);
    });
  }

  for (const type of ['Exclusive', 'Shared'] as const) {
    it(`times a message's chunks out together on ${type}, though they were sent apart`, async () => {
      mock.timers.enable({ apis: ['setInterval'] });
      const rig = new DispatchRig({ ackTimeoutMs: 8000 });
      const member = rig.join({ type }, 1);
      rig.publish(upTo(2).map((chunkIndex) => ({ chunkUuid: 'x', chunkIndex, chunkCount: 2 })));
      await rig.settle();
      mock.timers.tick(2000);
      member.consumer.grant(10);
      mock.timers.tick(7000);
      await rig.settle();
      assert.deepEqual(member.received, [0, 1, 0, 1]);
      member.consumer.close();
    });
  }

  it('counts what is left of a batch against the limit', async () => {
    const rig = new DispatchRig({ unackedPerConsumerMax: 3 });
    const member = rig.join({}, 100);
    rig.publish([{ batchSize: 4 }, {}]);
    await rig.settle();
    rig.ack(member, [0], 0b1110n);
    assert.deepEqual(member.received, [0]);
    rig.ack(member, [0], 0b1100n);
    assert.deepEqual(member.received, [0, 1]);
  });

  it('serves a worse priority only while the better has no permits', async () => {
    const rig = new DispatchRig();
    const [worse, one, other] = [rig.join({ priority: 1 }, 10), rig.join({}, 2), rig.join({}, 1)];
    rig.publish(upTo(5).map(() => ({})));
    await rig.settle();
    assert.deepEqual([one.received, other.received, worse.received], [[0, 2], [1], [3, 4]]);
  });

  it("waits for a relieved Failover consumer's acks, and hands over at once when one leaves", async () => {
    mock.timers.enable({ apis: ['setTimeout'] });
    const rig = new DispatchRig({}, 'topic-partition-0');
    const later = rig.join({ type: 'Failover', name: 'b' }, 10);
    rig.publish([{}, {}, {}]);
    await rig.settle();
    const earlier = rig.join({ type: 'Failover', name: 'a' }, 10);
    rig.ack(later, [0]);
    await rig.settle();
    assert.deepEqual(earlier.received, []);
    mock.timers.tick(1000);
    await rig.settle();
    assert.deepEqual(earlier.received, [1, 2]);
    rig.ack(earlier, [1]);
    earlier.consumer.close();
    await rig.settle();
    assert.deepEqual(later.received, [0, 1, 2, 2]);
    assert.deepEqual([actives(later), actives(earlier)], [[true, false, true], [true]]);
  });

  for (const type of ['Exclusive', 'Failover', 'Shared', 'Key_Shared'] as const) {
    it(`sends a hole of ${type} again once the ack time-out has passed, and never before`, async () => {
      mock.timers.enable({ apis: ['setInterval'] });
      const rig = new DispatchRig({ ackTimeoutMs: 8000 });
      const member = rig.join({ type }, 100);
      const pass = async (seconds: number) => {
        for (let left = seconds; left > 0; left--) {
          mock.timers.tick(1000);
          await rig.settle();
        }
      };
      rig.publish(keyed('a', 'b', 'c'));
      await rig.settle();
      rig.ack(member, [0, 2]);
      await pass(8);
      assert.deepEqual(member.received, [0, 1, 2]);
      await pass(1);
      assert.deepEqual(member.received, [0, 1, 2, 1]);
      await pass(8);
      assert.deepEqual(member.received, [0, 1, 2, 1]);
      rig.ack(member, [1]);
      await pass(20);
      assert.deepEqual(member.received, [0, 1, 2, 1]);
      member.consumer.close();
    });
  }

  it('holds each entry for the fixed delay, from when it was stored', async () => {
    mock.timers.enable({ apis: ['setTimeout', 'Date'], now: 1e12 });
    const rig = new DispatchRig({ delayedDelivery: { ...DEFAULT_POLICIES.delayedDelivery, fixedDelayMs: 500 } });
    const member = rig.join({ type: 'Exclusive' }, 10);
    rig.publish([{}]);
    await rig.settle();
    mock.timers.tick(499);
    rig.publish([{}]);
    assert.deepEqual(member.received, []);
    mock.timers.tick(1);
    assert.deepEqual(member.received, [0]);
    mock.timers.tick(499);
    assert.deepEqual(member.received, [0, 1]);
  });

  it('keeps to the fixed delay after a clock that was ahead is put right', async () => {
    mock.timers.enable({ apis: ['setTimeout', 'Date'], now: 2e12 });
    const rig = new DispatchRig({ delayedDelivery: { ...DEFAULT_POLICIES.delayedDelivery, fixedDelayMs: 500 } });
    const member = rig.join({ type: 'Exclusive' }, 10);
    rig.publish([{}]);
    await rig.settle();
    mock.timers.tick(500);
    mock.timers.setTime(1e12);
    rig.publish([{}]);
    assert.deepEqual(member.received, [0]);
  });
});
