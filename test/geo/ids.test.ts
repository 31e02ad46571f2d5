import assert from 'node:assert/strict';
import { MessageId, type Message } from '../../client/index.js';
import { stampAt } from '../../lib/metadata/stamps.js';
import type { SubscribeInput } from '../../proto/generated/pulsar/Subscribe.js';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, sendAll, texts } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';
import { LiveConsumer } from './live-consumer.js';

const idOf = (messages: Message[], index: number) => messages.at(index)?.id ?? assert.fail();
const entriesOf = (ids: MessageId[]) => ids.map(({ ledgerId, entryId }) => `${ledgerId}:${entryId}`);

/** A region that does not answer in time causes a floor, and a busy machine must not. */
const PATIENT = { clockSkewMs: 10_000 };

describe('message ids across regions', () => {
  let regions: Regions;
  let east: Side, west: Side, north: Side;
  let topic: string;
  let topicCount = 0;
  let live: LiveConsumer[] = [];

  before(async () => {
    regions = await Regions.start(['east', 'west', 'north']);
    [east, west, north] = [regions.get('east'), regions.get('west'), regions.get('north')];
    await regions.createNamespace('acme/two', ['east', 'west']);
  });
  beforeEach(() => (topic = `acme/two/t${topicCount++}`));
  afterEach(async () => {
    regions.heal();
    await Promise.all(live.map((one) => one.leave()));
    live = [];
  });
  after(() => regions.stop());

  function consumer(fields: SubscribeInput = {}) {
    const one = new LiveConsumer({ topic, ...fields });
    live.push(one);
    return one;
  }
  function reader(start?: MessageId, fields: SubscribeInput = {}) {
    return Object.assign(consumer({ durable: false, subscription: `r${live.length}`, ...fields }), { start });
  }
  const send = ({ client }: Side, values: string, batching = false) =>
    sendAll(client, topic, values.split(' '), batching);
  const caughtUp = () => regions.caughtUp(topic, [east, west]);
  const unload = ({ admin }: Side) => admin.write('PUT', `persistent/${topic}/unload`);
  async function reconnect() {
    regions.heal();
    await caughtUp();
  }
  /** Resolves once west has all that east has told it: a new subscription travels behind that, and counts as backlog. */
  async function heardFromEast() {
    await east.admin.write('PUT', `persistent/${topic}/subscription/behind`);
    await caughtUp();
  }
  /** East's log is `a e0 e1 w0 w1`, and west's `a w0 w1 e0 e1`. */
  async function writeInBoth() {
    await send(east, 'a');
    await caughtUp();
    regions.isolate(east);
    await send(east, 'e0 e1');
    await send(west, 'w0 w1');
    await reconnect();
  }
  async function withOwnRegions(work: (own: Regions, east: Side, west: Side) => Promise<void>) {
    const own = await Regions.start(['east', 'west']);
    topic = 'acme/geo/t';
    try {
      await work(own, own.get('east'), own.get('west'));
    } finally {
      await own.stop();
    }
  }
  /** Each region gets a message that the other never hears of, and a consumer acknowledges the later one. */
  async function consumeUnheard(own: Regions, lost: Side, other: Side) {
    own.isolate(lost);
    await send(other, 'older');
    await send(lost, 'stranded');
    const one = await consumer().moveTo(lost);
    await one.ackCumulative(idOf(await one.take(1), 0));
    return one;
  }
  /** What comes before a message that is sent now. */
  async function rest(one: LiveConsumer, side: Side) {
    const marker = `end ${String(performance.now())}`;
    await sendAll(side.client, topic, [marker]);
    return one.takeUntil(marker);
  }

  describe('of a consumer', () => {
    it("are the producer's receipts for as long as it stays in one region", async () => {
      await regions.restartBroker(east, PATIENT);
      const receipts = await send(east, 'a b');
      await caughtUp();
      await send(west, 'c');
      await caughtUp();
      const one = await consumer().moveTo(east);
      await one.take(3);
      await caughtUp();
      await one.moveTo(east);
      assert.deepEqual(entriesOf((await one.take(2)).map(({ id }) => id)), entriesOf(receipts));
      await regions.restartBroker(east);
    });

    for (const isCutOff of [false, true]) {
      it(`rise over and back, so that cumulative acks lose nothing, with the link ${isCutOff ? 'cut' : 'up'}`, async () => {
        await sendAll(east.client, topic, numbered(8));
        const one = consumer();
        const taken: Message[] = [];
        for (const side of [west, east, west, east]) {
          taken.push(...(await (await one.moveTo(side)).take(2)));
          await one.ackCumulative(idOf(taken, -1));
          await reconnect();
          if (isCutOff) regions.isolate(east);
        }
        assert.deepEqual(texts(taken), numbered(8));
      });
    }

    it("follow those of a region whose stamps are far ahead of this one's clock", async () => {
      await withOwnRegions(async (far, ahead, behind) => {
        await ahead.region.region.stamps.mint(stampAt(Date.now() + 3_600_000));
        await send(ahead, 'a b');
        const one = await consumer().moveTo(ahead);
        await one.ackCumulative(idOf(await one.take(1), 0));
        await far.caughtUp(topic);
        far.isolate(ahead);
        assert.deepEqual(await rest(await one.moveTo(behind), behind), ['b']);
      });
    });

    it('rise above those of a region that has been rebuilt, and has forgotten them', async () => {
      await withOwnRegions(async (own, rebuilt, other) => {
        await send(other, 'a b');
        await own.caughtUp(topic);
        const one = await consumer().moveTo(rebuilt);
        await one.ackCumulative(idOf(await one.take(1), 0));
        await own.caughtUp(topic);
        await own.rebuildEmpty(rebuilt);
        await own.caughtUp(topic);
        assert.deepEqual(await rest(await one.moveTo(other), other), ['b']);
      });
    });

    it('rise above those of a region that was lost and rebuilt before anything was heard from it', async () => {
      await withOwnRegions(async (own, lost, other) => {
        const one = await consumeUnheard(own, lost, other);
        await own.rebuildEmpty(lost);
        own.heal();
        await own.caughtUp(topic);
        assert.deepEqual(await rest(await one.moveTo(other), other), ['older']);
      });
    });

    it('rise above those of a region that left unheard, for a subscription that only it had', async () => {
      await withOwnRegions(async (own, lost, other) => {
        const one = await consumeUnheard(own, lost, other);
        await other.admin.write('POST', 'namespaces/acme/geo/replication', ['west']);
        await unload(other);
        await (await consumer({ subscription: 'first to notice' }).moveTo(other)).leave();
        assert.deepEqual(await rest(await one.moveTo(other), other), ['older']);
      });
    });

    it('keep their floor through a takeover, and its last and mark-delete ids are in their terms', async () => {
      await send(east, 'a b c');
      await caughtUp();
      const one = await consumer().moveTo(west);
      await one.ackCumulative(idOf(await one.take(1), 0));
      await caughtUp();
      const before = await (await one.moveTo(east)).take(2);
      await one.ackCumulative(idOf(before, 0));
      await regions.restartBroker(east, PATIENT);
      await caughtUp();
      const after = await (await one.moveTo(east)).take(1);
      const { last, acked } = await one.bounds();
      assert.deepEqual(
        entriesOf([idOf(after, 0), last, acked]),
        entriesOf([idOf(before, 1), idOf(before, 1), idOf(before, 0)]),
      );
      await regions.restartBroker(east);
    });

    it('rise above those of a region that has left the namespace', async () => {
      await regions.createNamespace('acme/moving', ['west', 'east']);
      topic = 'acme/moving/t';
      await send(west, 'a b');
      await caughtUp();
      const one = await consumer().moveTo(east);
      await one.ackCumulative(idOf(await one.take(1), 0));
      await caughtUp();
      await west.admin.write('POST', 'namespaces/acme/moving/replication', ['west']);
      await unload(west);
      assert.deepEqual(await rest(await one.moveTo(west), west), ['b']);
    });

    it('rise above those that it was shown before the namespace was replicated', async () => {
      await regions.createNamespace('acme/joining', ['east']);
      topic = 'acme/joining/t';
      await send(east, 'a b');
      const one = await consumer().moveTo(east);
      const [a] = await one.take(1);
      await one.leave();
      await east.admin.write('POST', 'namespaces/acme/joining/replication', ['east', 'west']);
      await caughtUp();
      await one.moveTo(west, () => one.ackCumulative(a?.id ?? assert.fail()));
      const [b] = await one.take(1);
      assert.deepEqual([b?.data.toString(), b?.id.compare(a?.id ?? assert.fail())], ['b', 1]);
    });

    it('rise when a merge lowers its start, and an ack of an earlier id does not cover what it was never sent', async () => {
      await send(east, 'old0 old1');
      await caughtUp();
      regions.isolate(east);
      await (await consumer().moveTo(east)).leave();
      const one = await consumer({ initialPosition: 'latest' }).moveTo(west);
      await send(west, 'new0 new1');
      const taken = await one.take(2);
      await one.ackCumulative(idOf(taken, 0));
      await reconnect();
      await eventually(() => {
        assert(one.isClosedByBroker);
      });
      await one.moveTo(west, () => one.ackCumulative(idOf(taken, 1)));
      assert.deepEqual(await rest(one, west), ['old0', 'old1']);
    });

    it('rise above the id that it sought, on a Shared subscription too', async () => {
      await send(east, 'a b c');
      await caughtUp();
      const one = await consumer({ type: 'Shared' }).moveTo(west);
      await one.seek(idOf(await one.take(3), 0));
      await caughtUp();
      assert.deepEqual((await rest(await one.moveTo(east), east)).slice(-2), ['b', 'c']);
    });

    it('rise when another region moves its subscription back', async () => {
      await send(east, 'a b');
      const one = await consumer().moveTo(east);
      await one.ackCumulative(idOf(await one.take(2), 1));
      await caughtUp();
      await west.admin.write('POST', `persistent/${topic}/subscription/s/resetcursor/0`);
      await caughtUp();
      assert.deepEqual(await rest(await one.moveTo(east), east), ['a', 'b']);
    });
  });

  describe("in acks that come with another region's ids", () => {
    it('name the same messages, inside batches too, though that region is out of reach', async () => {
      await writeInBoth();
      await send(east, 'b0 b1 b2', true);
      const one = await consumer({ type: 'Shared' }).moveTo(east);
      const taken = await one.take(8);
      await caughtUp();
      regions.isolate(east);
      await one.moveTo(west, async () => {
        for (const index of [1, 4, 6]) assert(await one.ack(idOf(taken, index)));
      });
      assert.deepEqual(await rest(one, west), ['a', 'w0', 'e1', 'b0', 'b2']);
    });

    it("cover, if cumulative, what came first in that region's order, after a takeover too", async () => {
      await writeInBoth();
      const one = await consumer().moveTo(east);
      const taken = await one.take(4);
      await heardFromEast();
      regions.isolate(east);
      await regions.restartBroker(west);
      await one.moveTo(west, () => one.ackCumulative(idOf(taken, 3)));
      assert.deepEqual(await rest(one, west), ['w1']);
    });

    it('cover, if cumulative, nothing from before where that region served it from', async () => {
      await send(east, 'old');
      await caughtUp();
      regions.isolate(east);
      await (await consumer().moveTo(west)).leave();
      const one = await consumer({ initialPosition: 'latest' }).moveTo(east);
      await send(east, 'new0 new1');
      const taken = await one.take(2);
      await reconnect();
      await one.moveTo(west, () => one.ackCumulative(idOf(taken, 1)));
      assert.deepEqual(await rest(one, west), ['old']);
    });

    it("cover, if cumulative, no more than their own entries of a subscription that is that region's alone", async () => {
      await send(east, 'a b c');
      await east.admin.write('PUT', `persistent/${topic}/subscription/s`, { ledgerId: -1, entryId: -1 });
      await caughtUp();
      await east.admin.write('POST', `persistent/${topic}/subscription/s/replicatedSubscriptionStatus`, false);
      const one = await consumer().moveTo(east);
      const taken = await one.take(2);
      await heardFromEast();
      await one.moveTo(west, () => one.ackCumulative(idOf(taken, 1)));
      assert.deepEqual(await rest(one, west), ['a', 'c']);
    });

    it('take effect when that region returns, if it alone had the messages', async () => {
      await send(east, 'a');
      const one = await consumer({ type: 'Shared' }).moveTo(east);
      await caughtUp();
      regions.isolate(east);
      await send(east, 'stranded0 stranded1');
      await send(west, 'w0');
      const taken = await one.take(3);
      await one.moveTo(west, async () => {
        assert.equal(await one.ack(idOf(taken, 1)), false);
      });
      await reconnect();
      assert.deepEqual(await rest(one, west), ['a', 'w0', 'stranded1']);
    });

    it('ask for nothing more in a request for redelivery, since the move has brought the messages again', async () => {
      await writeInBoth();
      const one = await consumer({ type: 'Shared' }).moveTo(east);
      const taken = await one.take(5);
      const again = await (await one.moveTo(west)).take(5);
      one.redeliver(idOf(taken, 1), idOf(again, 4));
      assert.deepEqual(texts(await one.take(1)), ['e1']);
      assert.deepEqual(await rest(one, west), []);
    });
  });

  describe('that start a reader', () => {
    it('resume it exactly in a region with another order, and back, with true answers on what is left', async () => {
      await writeInBoth();
      const one = await reader().moveTo(east);
      await one.take(3);
      regions.isolate(east);
      await one.moveTo(west);
      const taken: Message[] = [];
      while (await one.hasMessageAvailable()) taken.push(...(await one.take(1)));
      assert.deepEqual(texts(taken), ['w0', 'w1']);
      await send(west, 'w2');
      await one.take(1);
      await send(west, 'w3');
      await reconnect();
      assert.deepEqual(await rest(await one.moveTo(east), east), ['w3']);
    });

    it('resume it inside a batch, and again in the same region under its floor', async () => {
      await send(east, 'b0 b1 b2', true);
      await send(east, 'c0 c1 c2', true);
      await send(east, 'd');
      await caughtUp();
      const one = await reader().moveTo(west);
      const taken = await one.take(1);
      taken.push(...(await (await one.moveTo(east)).take(3)));
      await unload(east);
      taken.push(...(await (await one.moveTo(east)).take(3)));
      assert.equal(texts(taken).join(' '), 'b0 b1 b2 c0 c1 c2 d');
      assert.equal(await one.hasMessageAvailable(), false);
    });

    it('are understood if they are invented, as the id before a message', async () => {
      const [first] = await send(east, 'a');
      await unload(east);
      const [second] = await send(east, 'b c');
      await caughtUp();
      assert(first && second && first.ledgerId < second.ledgerId);
      for (const [{ ledgerId, entryId }, expected] of [
        [first, 'a b c'],
        [second, 'b c'],
      ] as const) {
        const one = await reader(new MessageId(ledgerId, entryId - 1n)).moveTo(west);
        assert.equal(texts(await one.take(expected.split(' ').length)).join(' '), expected);
      }
    });

    it('skip nothing if they are beyond what has replicated, and repeat nothing when the rest comes', async () => {
      await send(east, 'a');
      await caughtUp();
      regions.isolate(east);
      await send(east, 'stranded0 stranded1 stranded2');
      await send(west, 'w0');
      const one = await reader().moveTo(east);
      await one.take(3);
      assert.deepEqual(texts(await (await one.moveTo(west)).take(1)), ['w0']);
      assert.equal(await one.hasMessageAvailable(), false);
      await reconnect();
      // It cannot be told any more whether the reader wants its start id's own message.
      assert.deepEqual(await rest(one, west), ['stranded1', 'stranded2']);
    });

    it("are known for a third region's messages, which that region sends to no one", async () => {
      topic = 'acme/geo/third';
      await send(north, 'a b c');
      await regions.caughtUp(topic);
      const one = await reader().moveTo(east);
      await one.take(2);
      // An attach waits for east's answer, and every word from east brings its marks.
      await (await consumer().moveTo(west)).leave();
      regions.isolate(east);
      assert.deepEqual(await rest(await one.moveTo(west), west), ['c']);
    });

    it('are asked about where the marks are too thin, and are rounded back if there is no answer', async () => {
      const open = ({ client }: Side) => client.createProducer({ topic });
      const watch = ({ client }: Side) => client.createReader({ topic, start: 'earliest' });
      const [producers, watchers] = [
        await Promise.all([east, west].map(open)),
        await Promise.all([east, west].map(watch)),
      ];
      const all = numbered(40);
      for (const [index, data] of all.entries()) {
        await producers[index % 2]?.send({ data });
        await Promise.all(watchers.map((watcher) => watcher.receive()));
      }
      await Promise.all([...producers, ...watchers].map((client) => client.close()));
      // East first, or it could tell west's new owner all its marks again.
      for (const side of [east, west]) await unload(side);
      await caughtUp();
      const taken = await (await reader().moveTo(east)).take(4);
      const resume = () => Promise.all(taken.map(async ({ id }) => (await reader(id).moveTo(west)).takeUntil('m39')));
      const exact = taken.map((_, index) => all.slice(index + 1, -1));
      assert.deepEqual(await resume(), exact);
      regions.isolate(east);
      const rounded = await resume();
      assert.notDeepEqual(rounded, exact);
      assert.deepEqual(
        rounded.map((values, index) => values.filter((value) => exact[index]?.includes(value))),
        exact,
      );
    });

    it('spare it the twin of a message that it has read', async () => {
      await send(east, 'a');
      await caughtUp();
      regions.isolate(east);
      const twin = payloadOf(0, 'twin');
      for (const { broker } of [east, west]) {
        const producer = await RawClient.producer(broker.serviceUrl, topic);
        producer.send(0, twin);
        await producer.receipts(1);
        producer.socket.destroy();
      }
      await send(east, 'b');
      const one = await reader().moveTo(east);
      await one.take(3);
      await reconnect();
      await one.moveTo(west);
      assert.equal(await one.hasMessageAvailable(), false);
      assert.deepEqual(await rest(one, west), []);
    });

    it('resume a compacted read, which ends at the last value that is new to it', async () => {
      const put = async ({ client }: Side, ...values: string[]) => {
        const producer = await client.createProducer({ topic, batching: false });
        for (const data of values) await producer.send({ key: data.charAt(0), data });
        await producer.close();
      };
      await put(east, 'a1');
      await caughtUp();
      regions.isolate(east);
      await put(west, 'b1', 'b2', 'c1');
      await put(east, 'c2', 'd1');
      await reconnect();
      await west.admin.write('PUT', `persistent/${topic}/compaction`);
      await eventually(async () => {
        assert.match(JSON.stringify(await west.admin.get(`persistent/${topic}/compaction`)), /SUCCESS/);
      });
      const one = await reader(undefined, { readCompacted: true }).moveTo(east);
      await one.take(3);
      await one.moveTo(west);
      const taken: Message[] = [];
      while (await one.hasMessageAvailable()) taken.push(...(await one.take(1)));
      assert.deepEqual(texts(taken), ['b2']);
    });
  });

  describe('in a seek', () => {
    it("go to the same message, with what follows it in the id's own region", async () => {
      await writeInBoth();
      const taken = await (await reader().moveTo(east)).take(5);
      for (const one of [consumer(), reader()]) {
        await (await one.moveTo(west)).seek(idOf(taken, 2));
        const expected = one === live.at(-1) ? ['w0', 'w1'] : ['w0', 'w1', 'e1'];
        assert.deepEqual(texts(await (await one.moveTo(west)).take(expected.length)), expected);
      }
    });

    it('move a cursor through the admin API, to inside a batch too', async () => {
      await writeInBoth();
      const ids = await send(east, 'b0 b1 b2', true);
      await (await consumer().moveTo(west)).leave();
      await caughtUp();
      const { ledgerId, entryId } = ids[0] ?? assert.fail();
      const id = { ledgerId: Number(ledgerId), entryId: Number(entryId), batchIndex: 0, excluded: true };
      await west.admin.write('POST', `persistent/${topic}/subscription/s/resetcursor`, id);
      assert.deepEqual(await owed(west.client, topic, 's'), ['b1', 'b2']);
    });
  });

  it("are never translated by the marks of an earlier life of the region's topic", async () => {
    await send(east, 'a b c');
    const before = await (await consumer({ type: 'Shared' }).moveTo(east)).take(3);
    await caughtUp();
    regions.isolate(east);
    await regions.rebuildEmpty(east);
    await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east', 'west', 'north'] });
    await east.admin.write('PUT', 'namespaces/acme/two', { replication_clusters: ['east', 'west'] });
    const [, id] = await send(east, 'x y');
    assert(id);
    assert.deepEqual(texts(await (await reader(id).moveTo(west)).take(3)), ['a', 'b', 'c']);
    assert.deepEqual(texts(await (await reader(idOf(before, 1)).moveTo(west)).take(1)), ['c']);
    const one = await consumer({ type: 'Shared' }).moveTo(west);
    assert.equal(await one.ack(id), false);
    await assert.rejects(one.seek(id), /cannot be translated/);
    await reconnect();
    await one.leave();
    assert.deepEqual(await owed(west.client, topic, 's'), ['a', 'b', 'c', 'x']);
  });
});
