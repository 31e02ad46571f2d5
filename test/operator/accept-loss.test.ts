import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Region } from '../../lib/metadata/region.js';
import { stampLater, stampName } from '../../lib/metadata/stamps.js';
import { startBroker } from '../../services/broker/broker.js';
import { brokerConfigSchema } from '../../services/broker/config.js';
import { assertRefused } from '../cli/refusal.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { awaitFlush, damage, headerOf, Storage, THREE_COPIES } from './storage.js';

const T = 'public/default/t';
const UNLOAD = `persistent/${T}/unload`;

describe('geminga bookie accept-loss', function () {
  this.timeout(120_000);
  let east: Storage;
  afterEach(() => east.cluster.stop());

  it('closes an open ledger whose other two copies were wiped, and keeps all that the third has', async () => {
    east = await Storage.start([{}, {}, {}], THREE_COPIES);
    await sendAll(east.client, 't', numbered(20));
    await east.subscribe('t', 's', 5);
    // A receipt waits for two copies, and the third may come later. Blocks reach a bookie in order.
    await east.sendBlocks('t', ['last']);
    await east.subscribe('t', 'last-subscription');
    await awaitFlush(east.bookie(2), 'last-subscription');
    await east.abandonLedgers();
    await east.wipe(east.bookie(0), east.bookie(1));
    await east.addBookie();
    await east.addBookie();
    await eventually(async () => {
      assert.equal((await east.report()).troubledCount, 2);
    }, 90_000);
    assert.match(
      await east.output('list'),
      /Ledger \d+ \(persistent:\/\/public\/default\/t\) cannot be repaired: .+\n.*accept-loss \d+ --admin-url/,
    );

    const rehearsal = await east.output('accept-loss');
    assert.match(rehearsal, /Would give up whatever may have been written after the last known entry/);
    assert.match(rehearsal, /cursors of shard \d+[^]*may get messages again, or be missing/);
    assert.match(rehearsal, new RegExp(`Down.*${east.bookie(0).address}[^]*Nothing has been changed`));
    assert.notEqual((await east.lastLedgerOf(T)).state, 'closed');

    assert.match(await east.output('accept-loss --yes'), /Gave up/);
    assert.deepEqual(await owed(east.client, 't', 's'), [...numbered(15, 'm', 5), 'last']);
    await east.awaitFullStrength();
    assert.match(await east.output('accept-loss --yes'), /No ledger is troubled/);
  });

  it("gives up only the damaged blocks of a lone bookie's closed ledger, on the bookies and in the bucket", async () => {
    east = await Storage.start([{}]);
    await east.subscribe('t', 's');
    await east.sendBlocks('t', ['doomed-1'], ['a', 'b']);
    await sleep(2);
    const middle = new Date();
    await east.sendBlocks('t', ['doomed-2', 'x', 'y'], ['doomed-3']);
    await sleep(2);
    const later = new Date();
    await east.sendBlocks('t', ['c'], ['doomed-4']);
    await east.admin.write('PUT', UNLOAD);
    await damage(east.bookie(0), 'doomed-4');
    for (const number of [1, 2, 3]) await damage(east.bookie(0), `doomed-${number}`);
    const { ledgerId } = await east.lastLedgerOf(T);

    assert.match(
      await east.output(`accept-loss ${ledgerId}`),
      /Would give up 4 entries \(1, 3-4, 6\)\.\n {2}2 entries are kept/,
    );
    assert.deepEqual((await east.lastLedgerOf(T)).standIns, []);
    await east.output(`accept-loss ${ledgerId} --yes`);
    assertRefused(await east.run(`accept-loss ${ledgerId} --yes`), /is whole/);

    const checkReads = async () => {
      assert.deepEqual(await readAll(east.client, 't'), ['a', 'b', 'c']);
      assert.deepEqual(await readAll(east.client, 't', middle), ['c']);
      assert.deepEqual(await readAll(east.client, 't', later), ['c']);
      assert.equal((await east.admin.get<{ entryId: number }>(`persistent/${T}/lastMessageId`)).entryId, 4);
    };
    await checkReads();
    await east.subscribe('t', 's', 3);
    await eventually(async () => {
      assert.equal((await east.admin.stats(T)).subscriptions.s?.msgBacklog, 0);
    });

    await east.cluster.startOffloader();
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
    await eventually(async () => {
      assert.deepEqual(await east.ledgersOf(T), []);
    });
    await east.admin.write('PUT', UNLOAD);
    await checkReads();
    assert.deepEqual(await owed(east.client, 't', 's'), []);
  });

  it("loads a topic whose open ledger's header and last block are damaged", async () => {
    east = await Storage.start([{}]);
    await east.sendBlocks('t', ['sealed']);
    await east.admin.write('PUT', UNLOAD);
    await east.sendBlocks('t', ['kept'], ['doomed']);
    await east.subscribe('t', 'ahead', 3);
    await east.abandonLedgers();
    const { ledgerId } = await east.lastLedgerOf(T);
    await damage(east.bookie(0), 'doomed');
    await damage(east.bookie(0), headerOf(ledgerId));

    const { lostEntries, keptEntries } = await east.accept(ledgerId);
    assert.deepEqual({ lostEntries, keptEntries }, { lostEntries: 1, keptEntries: 1 });
    await east.sendBlocks('t', ['new']);
    assert.deepEqual(await readAll(east.client, 't'), ['sealed', 'kept', 'new']);
    assert.deepEqual(await owed(east.client, 't', 'ahead'), ['new']);
    await east.cluster.startOffloader();
    await east.admin.write('PUT', UNLOAD);
    await eventually(async () => {
      assert.equal((await east.region.archives.list())[0]?.value.segmentCount, 3);
    });
  });

  it('counts later acks, though the broker that accepted the loss has later stamps than the owner', async () => {
    east = await Storage.start([{}]);
    await east.sendBlocks('t', ['kept'], ['doomed']);
    await east.subscribe('t', 's', 2);
    await east.abandonLedgers();
    const { ledgerId } = await east.lastLedgerOf(T);
    await damage(east.bookie(0), 'doomed');
    const region = await Region.open(east.region.store, 'east');
    const config = brokerConfigSchema.parse({ port: 0, adminPort: 0, grpcPort: 0, copies: 1, ackCopies: 1 });
    const other = await startBroker(config, { ...east.cluster.context, region });
    try {
      // Far ahead of the clock, so that the owner's reservation lasts.
      await east.region.stamps.mint(stampLater(ledgerId, 3_600_000));
      await new Admin(other.adminUrl).request('POST', `storage/ledgers/${ledgerId}/loss`);
    } finally {
      await other.stop();
    }
    assert.equal((await east.region.topics.get(T))?.value.resumptions.length, 1);
    await sendAll(east.client, 't', numbered(3));
    await east.subscribe('t', 's', 3);
    assert.deepEqual(await owed(east.client, 't', 's'), []);
  });

  it("warns that passing over lost entries acknowledges a peer's copies, as it does", async () => {
    east = await Storage.start([{}]);
    const west = await Storage.start([{}], {}, 'west');
    try {
      await east.pairWith(west);
      await east.admin.write('PUT', 'namespaces/acme/geo', { replication_clusters: ['east', 'west'] });
      const topic = 'acme/geo/t';
      await east.subscribe(topic, 's');
      await east.sendBlocks(topic, ['doomed'], ['b']);
      await eventually(async () => {
        assert.equal((await west.admin.stats(topic)).subscriptions.s?.msgBacklog, 2);
      });
      const { ledgerId } = await east.lastLedgerOf(topic);
      await east.restartBroker(() => damage(east.bookie(0), 'doomed'));
      assert.match(await east.output(`accept-loss ${ledgerId}`), /replicated with west.*read them there first/);
      await east.accept(ledgerId);
      await east.subscribe(topic, 's', 1);
      await eventually(async () => {
        assert.equal((await west.admin.stats(topic)).subscriptions.s?.msgBacklog, 0);
      });
      assert.deepEqual(await readAll(west.client, topic), ['doomed', 'b']);
    } finally {
      await west.cluster.stop();
    }
  });

  it('lets sends after a lost tail reach a cursor and a peer that had the tail, and replicates void entries', async () => {
    east = await Storage.start([{}, { group: 'pinned' }]);
    const west = await Storage.start([{}], {}, 'west');
    try {
      await east.pairWith(west);
      await east.admin.write('PUT', 'namespaces/acme/geo', { replication_clusters: ['east'] });
      const topic = 'acme/geo/t';
      await east.sendBlocks(topic, ['a'], ['doomed'], ['b']);
      await east.admin.write('PUT', `persistent/${topic}/unload`);
      await damage(east.bookie(0), 'doomed');
      await east.accept((await east.lastLedgerOf(topic)).ledgerId);

      await east.admin.write('POST', 'namespaces/acme/geo/persistence/bookieAffinity', {
        bookkeeperAffinityGroupPrimary: 'pinned',
      });
      await east.admin.write('POST', 'namespaces/acme/geo/replication', ['east', 'west']);
      await sendAll(east.client, topic, numbered(5, 'tail'));
      await east.subscribe(topic, 's', 7);
      const westHolds = (values: string[]) =>
        eventually(async () => {
          assert.deepEqual(await readAll(west.client, topic), ['a', 'b', ...numbered(5, 'tail'), ...values]);
        });
      await eventually(() => west.admin.stats(topic));
      await westHolds([]);

      // The topic stays loaded, and its owner believes in the tail.
      const consumer = await east.client.subscribe({ topic, subscription: 's' });
      await east.wipe(east.bookie(1));
      assert((await east.accept((await east.lastLedgerOf(topic)).ledgerId)).mayHaveLostTail);
      await east.addBookie({ group: 'pinned' });
      await sendAll(east.client, topic, numbered(3, 'new'));
      assert.deepEqual(texts(await receiveMany(consumer, 3)), numbered(3, 'new'));
      assert.deepEqual(await readAll(east.client, topic), ['a', 'b', ...numbered(3, 'new')]);
      await westHolds(numbered(3, 'new'));
    } finally {
      await west.cluster.stop();
    }
  });

  it('loads a shard whose cursor log has lost a write, with the other subscriptions as they were', async () => {
    east = await Storage.start([{}]);
    await sendAll(east.client, 't', numbered(4));
    await east.subscribe('t', 'doomed');
    await east.subscribe('t', 'kept', 3);
    await east.restartBroker(() => damage(east.bookie(0), 'doomed'));
    const [{ value: log } = assert.fail()] = await east.region.cursorLogs.list();
    await east.admin.refuses(503, /no bookie has a good copy/, 'GET', `persistent/${T}/stats`);
    assert.match(await east.output(`accept-loss ${log.deltaLedgerIds.join(' ')} --yes`), /cursors of shard[^]*Gave up/);
    assert.deepEqual(await east.admin.get(`persistent/${T}/subscriptions`), ['kept']);
    assert.deepEqual(await owed(east.client, 't', 'kept'), ['m3']);
  });

  it("rebuilds a snapshot's lost index", async () => {
    east = await Storage.start([{}]);
    await sendAll(east.client, 't', numbered(10));
    // Each new owner adds a ledger of deltas, and a few of those are folded into a snapshot.
    const snapshotId = await eventually(async () => {
      await east.subscribe('t', `s${Date.now()}`, 1);
      await east.restartBroker();
      const id = (await east.region.cursorLogs.list())[0]?.value.snapshotLedgerId;
      assert(id);
      return id;
    });
    const before = await east.admin.get<string[]>(`persistent/${T}/subscriptions`);
    const { lastEntry } = (await east.region.ledgers.get(stampName(snapshotId)))?.value ?? assert.fail();
    await east.restartBroker(() => damage(east.bookie(0), headerOf(snapshotId, lastEntry)));
    assert.equal((await east.accept(snapshotId)).lostEntries, 1);
    assert.deepEqual(await east.admin.get(`persistent/${T}/subscriptions`), before);
  });

  it('loses nothing of a ledger that is in the bucket, and waits until it can be read from there', async () => {
    east = await Storage.start([{}]);
    const offloader = await east.cluster.startOffloader();
    for (const value of ['a', 'doomed', 'b']) {
      await east.sendBlocks('t', [value]);
      await east.admin.write('PUT', UNLOAD);
    }
    await eventually(async () => {
      assert.equal((await east.region.archives.list())[0]?.value.segmentCount, 3);
    });
    await damage(east.bookie(0), 'doomed');
    const { ledgerId } = (await east.ledgersOf(T))[1] ?? assert.fail();
    await offloader.stop();
    assertRefused(await east.run(`accept-loss ${ledgerId} --yes`), /is in the bucket, and nothing is given up/);
    await east.cluster.startOffloader();
    await east.admin.stats(T);
    assert.match(await east.output(`accept-loss ${ledgerId} --yes`), /in the bucket, so nothing is lost/);
    assert.deepEqual(await readAll(east.client, 't'), ['a', 'doomed', 'b']);
    await east.admin.write('PUT', UNLOAD);
    assert.deepEqual(await readAll(east.client, 't'), ['a', 'doomed', 'b']);
    await east.awaitFullStrength();
  });
});
