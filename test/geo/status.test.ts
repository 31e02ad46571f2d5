import assert from 'node:assert/strict';
import { PeerTally } from '../../cli/geo/tally.js';
import type { FindingsPage, NamespaceReport } from '../../services/broker/geo/reports.js';
import { PAGE_TOPICS_MAX } from '../../services/broker/geo/owners.js';
import { writeSetting } from '../../lib/metadata/settings.js';
import { eventually } from '../support/eventually.js';
import { numbered, receiveMany, sendAll } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';
import { geo, statusOf } from './geo-command.js';

describe('geminga geo status', function () {
  // They run the command several times.
  this.timeout(180_000);
  let regions: Regions;
  let east: Side;
  let west: Side;
  let namespace = '';
  let namespaces = 0;

  before(async () => {
    regions = await Regions.start(['east', 'west']);
    [east, west] = [regions.get('east'), regions.get('west')];
    await east.region.startBroker();
  });
  beforeEach(async () => {
    regions.heal();
    await regions.createNamespace((namespace = `acme/status-${namespaces++}`), ['east', 'west']);
    await eventually(async () => {
      assert.equal((await comparison()).settings, 'same');
    });
  });
  after(() => regions.stop());

  const comparison = async () =>
    (await east.admin.get<NamespaceReport>(`geo/namespaces/${namespace}`)).comparisons[0] ?? assert.fail();

  async function cutOff() {
    regions.cut(east, west);
    await eventually(async () => {
      assert.match((await comparison()).failure ?? '', /no replicator has a link to west: 127/);
    });
  }

  const becomes = (verdict: string, ...words: string[]) =>
    eventually(async () => {
      const report = await statusOf(east, namespace, ...words);
      assert.equal(report.verdict, verdict, JSON.stringify(report));
      return report;
    });

  it('counts what unloaded topics on every broker owe a peer that is down, and says exact once it has it', async () => {
    const topics = numbered(6, `${namespace}/t`);
    for (const topic of topics) await sendAll(east.client, topic, ['early']);
    for (const topic of topics) await regions.caughtUp(topic);
    await cutOff();
    const sentAtMs = Date.now();
    await sendAll(east.client, `${namespace}/t4`, numbered(50, 'x'.repeat(1000)), true);
    for (const topic of topics) await sendAll(east.client, topic, ['late']);
    for (const topic of topics) await east.admin.write('PUT', `persistent/${topic}/unload`);

    const { exitCode, peers } = await statusOf(east, namespace);
    const { verdict, isReachable, lag, worst, topics: counts } = peers[0] ?? assert.fail();
    assert.deepEqual([exitCode, verdict, isReachable, lag.messages, lag.isEstimate], [2, 'behind', false, 56, false]);
    assert.deepEqual(counts, { all: 6, behind: 6, unknown: 6, local: 0 });
    assert(lag.bytes > 50_000 && lag.bytes < 53_000, String(lag.bytes));
    assert(lag.seconds > 0 && lag.seconds <= (Date.now() - sentAtMs) / 1000);
    assert.equal(worst.find(({ topic }) => topic === `persistent://${namespace}/t4`)?.messages, 51);
    assert.equal(worst[0]?.seconds, lag.seconds);
    assert.match(worst[0].doubt ?? '', /^no replicator has a link to west: 127\.0\.0\.1:\d+: \w/);

    const { stdout } = await geo(east, 'status', `persistent://${namespace}/t4`);
    assert.match(stdout, /^west +down +51 +\d+\.\d KiB +\d+\.\d +\? +unknown +unknown +behind$/m);
    assert.match(stdout, /A failover to west now would not be exact:\n {2}- it has not confirmed 51 messages/);

    regions.heal();
    const healed = await becomes('exact');
    assert.deepEqual([healed.exitCode, healed.topics, healed.peers[0]?.reasons], [0, 6, []]);
  });

  it('does not vouch for acknowledgements that a peer which is down may lack', async () => {
    const topic = `${namespace}/acked`;
    const consumer = await east.client.subscribe({ topic, subscription: 's' });
    await sendAll(east.client, topic, ['one']);
    await regions.caughtUp(topic);
    await cutOff();
    for (const message of await receiveMany(consumer, 1)) await consumer.ack(message);
    await consumer.close();
    const { exitCode, verdict, peers } = await statusOf(east, namespace);
    assert.deepEqual([exitCode, verdict, peers[0]?.lag.entries], [3, 'unknown', 0]);
  });

  it("shows the lag, the cause and the zero-loss policy's refusal in a topic's stats too", async () => {
    const topic = `${namespace}/stats`;
    const statsIn = ({ admin }: Side) =>
      admin.get<{ replication: Record<string, Record<string, unknown>>; zeroLossRefusal?: string }>(
        `persistent/${topic}/stats`,
      );
    await sendAll(east.client, topic, numbered(3));
    await regions.caughtUp(topic);
    const [sent, received] = [(await statsIn(east)).replication.west, (await statsIn(west)).replication.east];
    assert.deepEqual([sent?.msgOutCount, sent?.replicationDelayInSeconds, sent?.lastError], [3, 0, undefined]);
    assert.equal(received?.msgInCount, 3);
    await cutOff();
    await sendAll(east.client, topic, numbered(2));
    await writeSetting(east.region.region, 'namespaces', namespace, () => ({ isZeroLoss: true }));
    const { replication, zeroLossRefusal } = await eventually(async () => {
      const stats = await statsIn(east);
      assert.match(stats.zeroLossRefusal ?? '', /no peer is reachable/);
      assert(Number(stats.replication.west?.replicationDelayInSeconds) >= 1);
      return stats;
    });
    const { connected, replicationBacklog, lastError } = replication.west ?? {};
    assert.deepEqual([connected, replicationBacklog, typeof lastError], [false, 2, 'string']);
    assert.deepEqual((await statusOf(east, namespace)).sendRefusals.first, [
      { topic: `persistent://${topic}`, cause: zeroLossRefusal },
    ]);
  });

  it('tells when settings or schemas differ', async () => {
    regions.cut(west, east);
    await west.admin.write('POST', `namespaces/${namespace}/messageTTL`, 77);
    await eventually(async () => {
      assert.deepEqual(await comparison(), { peer: 'west', settings: 'different', schemas: 'same' });
    });
    await west.admin.request('POST', `schemas/${namespace}/typed/schema`, { type: 'STRING', schema: '' });
    const { exitCode, peers } = await statusOf(east, namespace);
    assert.deepEqual([exitCode, peers[0]?.schemas], [2, 'different']);
    regions.heal();
    await becomes('exact');
  });

  it('calls a failover partial if some messages, or all, are not meant for the peer', async () => {
    await east.admin.write('POST', `namespaces/${namespace}/replicationRoutes`, { east: [] });
    await sendAll(east.client, `${namespace}/kept`, numbered(4));
    const { exitCode, peers } = await becomes('partial', '--peer', 'west');
    assert.deepEqual([exitCode, peers[0]?.withheldEntries], [4, 4]);
    const local = await statusOf(east, 'public');
    assert.deepEqual([local.exitCode, local.localNamespaces.first], [4, ['public/default']]);
  });

  it('calls a failover partial if a subscription is regional, here or in the peer', async () => {
    const url = `persistent/${namespace}/own/subscription/s`;
    await sendAll(east.client, `${namespace}/own`, ['one']);
    await east.admin.write('PUT', url);
    await east.admin.write('POST', `${url}/replicatedSubscriptionStatus`, false);
    assert.match((await becomes('partial')).peers[0]?.reasons[0] ?? '', /^1 subscription is regional/);
    await eventually(async () => {
      assert.equal((await statusOf(west, namespace)).peers[0]?.regionalSubscriptions, 1);
    });
  });

  it('says so if its verdict is about only some of the namespaces', async () => {
    await east.admin.write('PUT', 'tenants/mixed', { allowedClusters: ['east', 'west'] });
    await regions.createNamespace('mixed/both', ['east', 'west']);
    await regions.createNamespace('mixed/here', ['east']);
    const { stdout } = await geo(east, 'status', 'mixed');
    assert.match(stdout, /^A failover to west now, of the 1 in 2 namespaces that it has, /m);
  });

  it('extrapolates a long backlog, and says so', async () => {
    await cutOff();
    await sendAll(east.client, `${namespace}/long`, numbered(60, 'x'.repeat(100_000), 10));
    const { topics } = await east.admin.get<FindingsPage>(`geo/namespaces/${namespace}/topics`);
    const { isEstimate, messages, bytes } = topics[0]?.peers[0] ?? assert.fail();
    assert.deepEqual([isEstimate, messages, Math.round(bytes / 100_000)], [true, 60, 60]);
  });

  it('goes through many topics page by page, and is not exact about those that it had no time for', async () => {
    const count = PAGE_TOPICS_MAX + 2;
    await cutOff();
    await east.admin.write('PUT', `persistent/${namespace}/wide/partitions`, count);
    await Promise.all(
      numbered(count, `persistent/${namespace}/wide-partition-`).map((path) => east.admin.request('PUT', path)),
    );
    await sendAll(east.client, `${namespace}/wider`, ['other']);
    assert.equal((await statusOf(east, `${namespace}/wide`)).topics, count);
    const hurried = await statusOf(east, namespace, '--timeout', '0');
    assert.deepEqual([hurried.exitCode, hurried.isComplete], [3, false]);
  });

  it('counts a topic that could not be examined as unknown', () => {
    const tally = new PeerTally('west');
    tally.addComparison('a/b', { peer: 'west', settings: 'same', schemas: 'same' });
    assert.deepEqual([tally.finish(true).verdict, tally.finish(false).verdict], ['exact', 'unknown']);
    tally.addTopic({ topic: 't', failure: 'its owner did not answer', peers: [] });
    assert.deepEqual(tally.finish(true).reasons, ['what it has of 1 topic is not known: its owner did not answer']);
  });

  it('names what does not exist', async () => {
    const outcomes = await Promise.all(
      [['nobody'], [`${namespace}/missing`], ['--peer', 'south']].map((words) => geo(east, 'status', ...words)),
    );
    assert.deepEqual(
      outcomes.map(({ status, stderr }) => [status, stderr.trim()]),
      [
        [1, 'error: tenant nobody does not exist'],
        [1, `error: east has no topic ${namespace}/missing`],
        [1, 'error: south is not a peer of east'],
      ],
    );
  });
});
