import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:http2';
import { brotliCompressSync, constants } from 'node:zlib';
import type { ServiceError } from '@grpc/grpc-js';
import { TopicName } from '../../lib/log/names.js';
import { ShardMap } from '../../lib/metadata/shard-map.js';
import { dial, GRPC_MESSAGE_BYTES_MAX, headers } from '../../lib/runtime/grpc.js';
import { PEER_HEADER, REGION_HEADER, Replicator } from '../../proto/replication.js';
import { WINDOW_BYTES_MAX } from '../../services/replicator/send-window.js';
import { eventually } from '../support/eventually.js';
import type { Gate } from '../support/gate.js';
import { numbered, receiveMany, sendAll } from '../support/messages.js';
import { Pair } from './link-sides.js';

const TEXT = numbered(200, 'a line that says much the same as the next. '.repeat(50));
const TEXT_BYTES = TEXT.join('').length;

describe('the link to a peer', () => {
  let pair: Pair;
  before(async () => (pair = await Pair.start()));
  afterEach(() => pair.reset());
  after(() => pair.stop());

  /** In messages that share no entry. */
  async function sendKibibytes(topic: string, count: number, each: number) {
    const values = Array.from({ length: count }, () => randomBytes(512 * each).toString('hex'));
    const producer = await pair.east.client.createProducer({ topic });
    for (const data of values) await producer.send({ data });
    await producer.close();
    return values;
  }
  const owed = async (topic: string) => (await pair.east.admin.stats(topic)).replication.west?.entryBacklog ?? NaN;

  /** In east. `sendOnBoth` resolves once west has what it sends on a topic of each broker. */
  async function addBroker() {
    const second = await pair.east.region.startBroker();
    const looking = new AbortController();
    const shardMap = await ShardMap.open(pair.east.region.region, looking.signal);
    const topicByBroker = new Map<string, string>();
    while (topicByBroker.size < 2) {
      const topic = pair.newTopic();
      topicByBroker.set((await shardMap.ownerOf(shardMap.shardOf(TopicName.parse(topic)))).name, topic);
    }
    looking.abort();
    const sendOnBoth = async () => {
      for (const topic of topicByBroker.values()) await sendAll(pair.east.client, topic, TEXT, true);
      for (const topic of topicByBroker.values()) {
        await eventually(async () => {
          assert.equal(await owed(topic), 0);
        });
      }
    };
    return { second, sendOnBoth };
  }

  const eventuallyUsesBoth = (gates: Gate[], send: () => Promise<void>) =>
    eventually(async () => {
      for (const gate of gates) gate.carriedBytes = 0;
      await send();
      for (const { carriedBytes } of gates) assert(carriedBytes > TEXT_BYTES);
    });

  it('opens the HTTP/2 windows of both the stream and the connection', async () => {
    const session = connect(`http://${(await pair.receiver()).address}`);
    await eventually(() => {
      assert((session.remoteSettings.initialWindowSize ?? 0) >= 2 * WINDOW_BYTES_MAX);
      assert((session.state.remoteWindowSize ?? 0) >= 2 * WINDOW_BYTES_MAX);
    }).finally(() => {
      session.destroy();
    });
  });

  it('is compressed if the sender has that set, whatever the receiver has', async () => {
    const compressed = await pair.link({}, { compression: 'none' });
    await pair.carry(TEXT);
    assert(compressed.carriedBytes < TEXT_BYTES / 5);
    await pair.reset();
    const plain = await pair.link({ compression: 'none' });
    await pair.carry(TEXT);
    assert(plain.carriedBytes > TEXT_BYTES);
  });

  it('refuses a frame that is damaged or unpacks to too much, and goes on', async () => {
    const gate = await pair.link();
    const client = dial(Replicator, gate.address);
    const quickly = { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } };
    const huge = brotliCompressSync(Buffer.alloc(GRPC_MESSAGE_BYTES_MAX + 1), quickly);
    for (const [packed, cause] of [
      [huge, /cannot take a frame: .*larger than/],
      [huge.subarray(0, 20), /cannot take a frame: unexpected end/],
    ] as const) {
      const stream = client.replicate(headers({ [REGION_HEADER]: 'east', [PEER_HEADER]: 'west' })).resume();
      stream.write({ packed });
      assert.match(((await once(stream, 'error')) as [ServiceError])[0].details, cause);
    }
    client.close();
    await pair.carry(['still']);
  });

  it('keeps to its limit, and lets acks, settings and live topics pass a back-fill', async () => {
    const { east, west } = pair;
    const topic = pair.newTopic();
    const consumer = await east.client.subscribe({ topic, subscription: 's', type: 'Shared' });
    const values = await sendKibibytes(topic, 100, 32);
    const startMs = performance.now();
    const gate = await pair.link({ peerMegabytesPerSecond: 0.05, compression: 'none' });
    await pair.expect(topic, values.slice(0, 2));

    for (const message of await receiveMany(consumer, values.length)) void consumer.ack(message);
    await eventually(async () => {
      assert.equal((await west.admin.stats(topic)).subscriptions.s?.msgBacklog, 0);
    });
    await east.admin.write('PUT', 'namespaces/acme/later', { replication_clusters: ['east', 'west'] });
    await eventually(() => west.admin.get('namespaces/acme/later'));
    await pair.carry(['live']);

    const allowedBytes = (0.05 * 2 ** 20 * (performance.now() - startMs)) / 1000;
    assert(gate.carriedBytes < allowedBytes + (128 << 10), `${gate.carriedBytes} bytes against ${allowedBytes}`);
    assert((await owed(topic)) > 0);
    await consumer.close();
    await pair.reset();
    await pair.link();
    await pair.expect(topic, values);
  });

  it('lets a live topic pass a back-fill on a path that is slow', async () => {
    const topic = pair.newTopic();
    const values = await sendKibibytes(topic, 50, 256);
    const gate = await pair.link({ compression: 'none' });
    gate.bytesPerSecond = 600e3;
    await pair.expect(topic, values.slice(0, 2));
    await pair.carry(['live']);
    assert(gate.carriedBytes < values.join('').length, 'the whole back-fill was queued');
    gate.bytesPerSecond = Infinity;
    await pair.expect(topic, values);
  });

  it('says why it is down, and comes back after a cut and after silence', async () => {
    const gate = await pair.link();
    const topic = pair.newTopic();
    await pair.carry(['before'], topic);
    gate.shut();
    await sendAll(pair.east.client, topic, ['while cut']);
    await pair.failsWith(/connection was lost|hung up/);
    gate.heal();
    await pair.expect(topic, ['before', 'while cut']);
    gate.blackHole();
    await sendAll(pair.east.client, topic, ['while silent']);
    await pair.failsWith(/silent for 5 s/);
    await eventually(async () => {
      assert.equal((await pair.east.admin.stats(topic)).replication.west?.connected, false);
    });
    gate.heal();
    await pair.expect(topic, ['before', 'while cut', 'while silent']);
  });

  it('says so when an address is that of another region', async () => {
    const { address } = await pair.receiver();
    await pair.replicator(pair.east, { peers: [`north=${address}`] });
    await pair.failsWith(/this is region west, not north/);
  });

  it("moves between a peer's addresses, past one that is silent, and finds them by name", async () => {
    const receivers = [await pair.receiver(), await pair.receiver()];
    const gates = await Promise.all([...receivers.map(({ address }) => address), []].map((to) => pair.gate(() => to)));
    gates[2]?.blackHole();
    const peers = gates.map(({ address }) => `west=${address.replace('127.0.0.1', 'localhost')}`);
    await pair.replicator(pair.east, { peers, compression: 'none' });
    await pair.carry(TEXT);
    const used = (gates[0]?.carriedBytes ?? 0) > (gates[1]?.carriedBytes ?? 0) ? 0 : 1;
    await receivers[used]?.stop();
    await pair.carry(TEXT);
    assert((gates[1 - used]?.carriedBytes ?? 0) > TEXT_BYTES);
  });

  it("spreads two brokers' feeds over a peer's addresses, also over one that answers only later", async () => {
    const { second, sendOnBoth } = await addBroker();
    const { address } = await pair.receiver();
    const [early, late] = [await pair.gate(() => address), await pair.gate(() => address)];
    late.shut();
    await pair.replicator(pair.east, { peers: [`west=${early.address}`, `west=${late.address}`], compression: 'none' });
    await sendOnBoth();
    late.heal();
    await eventuallyUsesBoth([early, late], sendOnBoth);
    await second.stop();
  });

  it("shares two brokers' feeds with a replicator that joins, and takes them all when that loses the peer", async () => {
    const { second, sendOnBoth } = await addBroker();
    const first = await pair.link({ compression: 'none' });
    await sendOnBoth();
    const joined = await pair.link({ compression: 'none' });
    await eventuallyUsesBoth([first, joined], sendOnBoth);
    joined.shut();
    await sendOnBoth();
    await second.stop();
  });
});
