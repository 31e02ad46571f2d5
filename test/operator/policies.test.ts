import assert from 'node:assert/strict';
import { eventually } from '../support/eventually.js';
import { readAll, sendAll } from '../support/messages.js';
import { Storage, THREE_COPIES } from './storage.js';

const quorums = (ensemble: number, write: number, ack: number) => ({
  bookkeeperEnsemble: ensemble,
  bookkeeperWriteQuorum: write,
  bookkeeperAckQuorum: ack,
  managedLedgerMaxMarkDeleteRate: 0,
});
const affinity = (primary: string, secondary?: string) => ({
  bookkeeperAffinityGroupPrimary: primary,
  ...(secondary && { bookkeeperAffinityGroupSecondary: secondary }),
});

describe("a namespace's placement policies", () => {
  let east: Storage;
  let namespace = '';
  let path = '';
  let count = 0;

  before(async () => {
    east = await Storage.start(
      [{}, {}, {}, { group: 'gold', rack: 'r1' }, { group: 'gold' }, { group: 'spare' }],
      THREE_COPIES,
    );
  });
  beforeEach(async () => {
    namespace = `public/n${count++}`;
    await east.admin.write('PUT', (path = `namespaces/${namespace}`));
  });
  after(() => east.cluster.stop());

  /** The bookies, by number, that the next send goes to. */
  async function placeOfNextSend() {
    await sendAll(east.client, `${namespace}/t`, ['x']);
    const { writeQuorum, ackQuorum, fragments } = await east.lastLedgerOf(`${namespace}/t`);
    const bookies = fragments
      .at(-1)
      ?.ensemble.map((id) => east.cluster.bookies.findIndex((bookie) => bookie.id === id));
    return { writeQuorum, ackQuorum, bookies: bookies?.sort() ?? [] };
  }
  const awaitPlace = (expected: object) =>
    eventually(async () => {
      assert.deepEqual(await placeOfNextSend(), expected);
    });

  it('decide where an open topic writes next, and lose nothing on the way', async () => {
    assert.deepEqual(await placeOfNextSend(), { writeQuorum: 3, ackQuorum: 2, bookies: [0, 1, 2] });
    await east.admin.write('POST', `${path}/persistence/bookieAffinity`, affinity('gold', 'spare'));
    await awaitPlace({ writeQuorum: 3, ackQuorum: 2, bookies: [3, 4, 5] });
    await east.admin.write('POST', `${path}/persistence`, quorums(2, 2, 1));
    await awaitPlace({ writeQuorum: 2, ackQuorum: 1, bookies: [3, 4] });
    await east.admin.write('DELETE', `${path}/persistence`);
    await east.admin.write('DELETE', `${path}/persistence/bookieAffinity`);
    await awaitPlace({ writeQuorum: 3, ackQuorum: 2, bookies: [0, 1, 2] });
    const { numberOfEntries } = await east.admin.internalStats(`${namespace}/t`);
    assert.equal((await readAll(east.client, `${namespace}/t`)).length, numberOfEntries);
  });

  it('are read back as Pulsar gives them', async () => {
    assert.equal((await east.admin.request('GET', `${path}/persistence`)).status, 204);
    assert.equal((await east.admin.request('GET', `${path}/persistence/bookieAffinity`)).status, 204);
    await east.admin.write('POST', `${path}/persistence`, { ...quorums(3, 3, 3), managedLedgerStorageClassName: null });
    await east.admin.write('POST', `${path}/persistence/bookieAffinity`, affinity('gold, spare,gold', 'default'));
    assert.deepEqual(await east.admin.get(`${path}/persistence`), quorums(3, 3, 3));
    assert.deepEqual(await east.admin.get(`${path}/persistence/bookieAffinity`), affinity('gold,spare', 'default'));

    await east.admin.write('PUT', `${path}-born`, { persistence: quorums(2, 2, 2) });
    assert.deepEqual((await east.admin.get<{ persistence: object }>(`${path}-born`)).persistence, quorums(2, 2, 2));
    await east.admin.refuses(404, /does not exist/, 'POST', `${path}-missing/persistence`, quorums(2, 2, 2));
  });

  it("take a zero for the broker's default, which gives way to the other quorum", async () => {
    await east.admin.write('POST', `${path}/persistence`, quorums(0, 0, 3));
    await awaitPlace({ writeQuorum: 3, ackQuorum: 3, bookies: [0, 1, 2] });
    await east.admin.write('POST', `${path}/persistence`, quorums(1, 1, 0));
    await east.admin.write('POST', `${path}/persistence/bookieAffinity`, affinity('spare'));
    await awaitPlace({ writeQuorum: 1, ackQuorum: 1, bookies: [5] });
    await east.admin.refuses(
      412,
      /ack quorum of 2.*has 1 running in bookie group spare/,
      'DELETE',
      `${path}/persistence`,
    );
  });

  const refusals: [string, unknown, number, RegExp][] = [
    ['persistence', quorums(3, 2, 2), 501, /not supported: an ensemble above the write quorum/],
    ['persistence', { ...quorums(2, 2, 2), managedLedgerMaxMarkDeleteRate: 0.5 }, 501, /mark-delete rate/],
    ['persistence', quorums(2, 3, 2), 400, /write quorum \(3\) is above the ensemble/],
    ['persistence', quorums(2, 2, 3), 400, /ack quorum \(3\) is above the write quorum/],
    ['persistence', quorums(10, 10, 2), 400, /bookkeeperEnsemble/],
    ['persistence', quorums(2, 2, -1), 400, /bookkeeperAckQuorum/],
    ['persistence', { writeQuorum: 2 }, 400, /writeQuorum/],
    ['persistence', undefined, 400, /persistence policy is not valid/],
    ['persistence', quorums(7, 7, 7), 412, /ack quorum of 7 needs as many bookies, and east has 6/],
    ['persistence/bookieAffinity', affinity(' ,'), 400, /must name a group/],
    [
      'persistence/bookieAffinity',
      affinity('gold', 'glod'),
      412,
      /group glod has no running bookie.*default, gold, spare/,
    ],
    ['persistence/bookieAffinity', affinity('spare'), 412, /ack quorum of 2/],
  ];
  for (const [suffix, body, status, reason] of refusals) {
    it(`refuse ${JSON.stringify(body)} with ${status}`, async () => {
      await east.admin.refuses(status, reason, 'POST', `${path}/${suffix}`, body);
      assert.equal((await east.admin.request('GET', `${path}/${suffix}`)).status, 204);
    });
  }

  it('keep a namespace from being created with quorums that cannot be met', async () => {
    await east.admin.refuses(412, /ack quorum of 7/, 'PUT', `${path}-new`, { persistence: quorums(7, 7, 7) });
    await east.admin.refuses(404, /does not exist/, 'GET', `${path}-new`);
  });

  it('are not inherited from a deleted namespace of the same name', async () => {
    // This one leaves a tombstone.
    path = 'namespaces/public/default';
    namespace = 'public/default';
    await east.admin.write('POST', `${path}/persistence`, quorums(2, 2, 1));
    await east.admin.write('POST', `${path}/persistence/bookieAffinity`, affinity('gold'));
    await east.admin.write('DELETE', path);
    await east.admin.write('PUT', path);
    assert.equal((await east.admin.request('GET', `${path}/persistence`)).status, 204);
    await awaitPlace({ writeQuorum: 3, ackQuorum: 2, bookies: [0, 1, 2] });
  });

  it('replicate the quorums, and keep the affinity in its region', async () => {
    const west = await Storage.start([{}, {}], THREE_COPIES, 'west');
    try {
      const [here, there] = [await east.cluster.startReplicator(), await west.cluster.startReplicator()];
      await here.addPeer('west', there.address);
      await there.addPeer('east', here.address);
      await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east', 'west'] });
      await east.admin.write('PUT', (path = 'namespaces/acme/geo'), { replication_clusters: ['east', 'west'] });
      await east.admin.write('POST', `${path}/persistence/bookieAffinity`, affinity('gold'));
      await east.admin.write('POST', `${path}/persistence`, quorums(1, 1, 1));
      assert.deepEqual(await eventually(() => west.admin.get(`${path}/persistence`)), quorums(1, 1, 1));
      assert.equal((await west.admin.request('GET', `${path}/persistence/bookieAffinity`)).status, 204);
      await sendAll(west.client, 'acme/geo/t', ['x']);
      const { writeQuorum, groups } = await west.lastLedgerOf('acme/geo/t');
      assert.deepEqual({ writeQuorum, groups }, { writeQuorum: 1, groups: [] });
      await here.stop();
    } finally {
      await west.cluster.stop();
    }
  });

  it("follow the racks and groups that Pulsar's racks-info sets", async () => {
    const { address } = east.bookie(0);
    const one = `bookies/racks-info/${address}`;
    const info = { rack: '/dc/r9', hostname: '127.0.0.1' };
    const { bookies } = await east.admin.get<{ bookies: { bookieId: string }[] }>('bookies/all');
    assert.deepEqual(
      bookies.map(({ bookieId }) => bookieId).sort(),
      east.cluster.bookies.map((bookie) => bookie.address).sort(),
    );
    await east.admin.refuses(404, /no rack or group/, 'GET', one);
    await east.admin.refuses(412, /give a group/, 'POST', one, info);
    await east.admin.refuses(412, /group name "a,b"/, 'POST', `${one}?group=a,b`, info);
    await east.admin.refuses(404, /no bookie has/, 'POST', 'bookies/racks-info/nowhere:1?group=own', info);

    await east.admin.write('POST', `${one}?group=own`, info);
    assert.deepEqual(await east.admin.get(one), info);
    const all = await east.admin.get<Record<string, Record<string, object>>>('bookies/racks-info');
    assert.deepEqual(all.own, { [address]: info });
    assert.deepEqual(all.gold?.[east.bookie(3).address], { ...info, rack: 'r1' });
    await east.admin.write('POST', `${path}/persistence/bookieAffinity`, affinity('own,spare'));
    await awaitPlace({ writeQuorum: 3, ackQuorum: 2, bookies: [0, 5] });

    await east.admin.write('DELETE', one);
    await east.admin.refuses(404, /no rack or group/, 'DELETE', one);
    assert.deepEqual(Object.keys(await east.admin.get<object>('bookies/racks-info')).sort(), ['gold', 'spare']);
  });
});

describe("a broker's health", () => {
  it('fails, with the cause, while too few bookies are writable', async () => {
    const east = await Storage.start([{}, {}], THREE_COPIES);
    try {
      const drain = `storage/bookies/${east.bookie(0).id}/drain`;
      assert.equal(await east.admin.get('brokers/health'), 'ok');
      await east.admin.request('PUT', drain);
      await east.admin.refuses(503, /needs 2 bookies, and 1 of the 2 running are writable/, 'GET', 'brokers/health');
      await east.admin.request('DELETE', drain);
      assert.equal(await east.admin.get('brokers/health'), 'ok');
      await east.stopBookies(east.bookie(1));
      await east.admin.refuses(503, /needs 2 bookies, and 1 are running/, 'GET', 'brokers/health');
    } finally {
      await east.cluster.stop();
    }
  });
});
