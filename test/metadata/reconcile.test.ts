import assert from 'node:assert/strict';
import { readdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import { proceedWithout, release } from '../../cli/metadata/actions.js';
import { Region } from '../../lib/metadata/region.js';
import { Restoration } from '../../lib/metadata/restoration.js';
import type { MetadataStore } from '../../lib/metadata/store.js';
import { Inventory } from '../../services/broker/restore/inventory.js';
import type { RunningReplicator } from '../../services/replicator/replicator.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { RestorableRegion } from './restorable-region.js';

const TOPIC = 'public/default/t';

describe('a region that is restored from an old backup', () => {
  let east: RestorableRegion;
  afterEach(() => east.stop());

  const unload = (topic = TOPIC) => east.admin.write('PUT', `persistent/${topic}/unload`);
  const logged = (pattern: RegExp) =>
    eventually(() => {
      assert.match(east.logged.join('\n'), pattern);
    });

  /** Each call makes a ledger. */
  async function sendSealed(values: string[], topic = TOPIC) {
    const ids = await sendAll(east.client, topic, values);
    await unload(topic);
    return ids;
  }

  async function ackFirst(count: number, topic = TOPIC, subscription = 's') {
    const consumer = await east.client.subscribe({ topic, subscription, type: 'Shared', initialPosition: 'earliest' });
    await Promise.all((await receiveMany(consumer, count)).map((message) => consumer.ack(message)));
    await consumer.close();
  }

  const allDropped = () =>
    eventually(async () => {
      assert.deepEqual(await east.region.segments.list(), []);
    });

  const objects = (suffix: string) =>
    readdirSync(east.bucketDir, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith(suffix));

  async function heldLedgers() {
    const nodes = await east.region.nodes('bookie').list();
    const inventory = new Inventory(new Map(nodes.map(({ name, value }) => [name, value.address])), new Map());
    await inventory.take().finally(() => {
      inventory.close();
    });
    return [...inventory.ledgers.keys()];
  }

  it('brings back later ledgers, topics, namespaces, partitions and subscriptions, with no offloader', async () => {
    east = await RestorableRegion.open();
    await east.startBookie();
    await east.startBroker();
    await sendSealed(numbered(10));
    await sendAll(east.client, TOPIC, numbered(10, 'm', 10));
    await ackFirst(5);
    await east.backUp();
    await sendSealed(numbered(10, 'm', 20));
    await sendAll(east.client, TOPIC, numbered(10, 'm', 30));
    await ackFirst(20);
    await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east'] });
    await east.admin.write('PUT', 'namespaces/acme/new');
    await east.admin.write('PUT', 'persistent/acme/new/wide/partitions', 3);
    await sendAll(east.client, 'acme/new/wide-partition-2', ['wide']);
    await (await east.client.subscribe({ topic: 'acme/new/quiet', subscription: 's' })).close();

    await east.loseAndRestore();
    await east.startBookie();
    const starting = east.startBroker();
    await logged(/waiting for an offloader to read the bucket/);
    await proceedWithout(east.store, 'east', ['bucket']);
    await starting;
    assert.deepEqual(await readAll(east.client, TOPIC), numbered(40));
    assert.deepEqual(await owed(east.client, TOPIC, 's'), numbered(15, 'm', 25));
    assert.deepEqual(await east.admin.get('persistent/acme/new/wide/partitions'), { partitions: 3 });
    assert.deepEqual(await readAll(east.client, 'acme/new/wide-partition-2'), ['wide']);
    await sendAll(east.client, 'acme/new/quiet', ['first']);
    assert.deepEqual(await owed(east.client, 'acme/new/quiet', 's'), ['first']);
    assert.deepEqual(
      (await east.notes()).map((note) => note.replace(/ (is newer|has 3 partitions).*/, '')),
      ['namespace acme/new', 'persistent://acme/new/wide', 'tenant acme'],
    );
  });

  it('follows the bucket and the cursor log past everything that the backup points at', async () => {
    east = await RestorableRegion.open();
    await east.startBookie();
    await east.startOffloader();
    let broker = await east.startBroker();
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
    await sendSealed(numbered(10));
    await allDropped();
    await sendAll(east.client, TOPIC, numbered(10, 'm', 10));
    await ackFirst(1);
    await east.backUp();
    const backedUp = await heldLedgers();
    // Each owner adds a delta ledger, and enough of those are folded into a snapshot.
    for (let round = 2; round < 9; round++) {
      await broker.stop();
      broker = await east.startBroker();
      await sendSealed(numbered(10, 'm', 10 * round));
      await ackFirst(2);
    }
    await sendSealed(['only in the bucket'], 'public/default/cold');
    await allDropped();
    await eventually(async () => {
      assert.deepEqual(
        (await heldLedgers()).filter((id) => backedUp.includes(id)),
        [],
      );
    });
    const segments = objects('.segment');

    await east.loseAndRestore();
    await east.startAll();
    assert.deepEqual(await east.notes(), []);
    assert.deepEqual(await readAll(east.client, 'public/default/cold'), ['only in the bucket']);
    assert.deepEqual(await owed(east.client, TOPIC, 's'), numbered(75, 'm', 15));
    await unload();
    await allDropped();
    assert.deepEqual(await readAll(east.client, TOPIC), [...numbered(90), 'the end']);
    assert.deepEqual(
      segments.filter((name) => !objects('.segment').includes(name)),
      [],
    );
  });

  it('deletes no object that it could not attach, though later ledgers take the same offsets', async () => {
    east = await RestorableRegion.open();
    await east.startAll();
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
    await east.admin.write('PUT', `persistent/${TOPIC}`);
    await east.backUp();
    await sendSealed(['stranded']);
    await allDropped();
    await eventually(async () => {
      assert.equal((await heldLedgers()).length, (await east.region.ledgers.list()).length);
    });

    await east.loseAndRestore();
    for (const head of objects('.head')) rmSync(path.join(east.bucketDir, head));
    await east.startAll();
    assert.match((await east.notes()).join(), /objects under .*default\/t\/.* have no sound manifest/);
    await sendSealed(['new']);
    await allDropped();
    assert.deepEqual(await readAll(east.client, TOPIC), ['new']);
    assert.equal(objects('.segment').length, 2);
  });

  it('leaves deleted topics deleted, and gives a name to its newest life', async () => {
    east = await RestorableRegion.open();
    await east.startAll();
    for (const topic of [TOPIC, 'public/default/again']) await sendSealed(['old'], topic);
    await east.backUp();
    for (const topic of [TOPIC, 'public/default/again']) await east.admin.write('DELETE', `persistent/${topic}`);
    await sendAll(east.client, 'public/default/again', ['new']);

    await east.loseAndRestore();
    await east.startAll();
    assert.deepEqual(await east.admin.get('persistent/public/default'), ['persistent://public/default/again']);
    assert.deepEqual(await readAll(east.client, 'public/default/again'), ['new']);
    await sendAll(east.client, TOPIC, ['anew']);
    assert.deepEqual(await readAll(east.client, TOPIC), ['anew']);
  });

  it('serves a topic whose messages and cursor log are all gone, and says so', async () => {
    east = await RestorableRegion.open();
    const { id } = await east.startBookie('a');
    await east.startBroker();
    await sendSealed(numbered(5));
    await ackFirst(2);
    await east.backUp();

    await east.loseAndRestore();
    const starting = east.startAll(['b']);
    await logged(new RegExp(`waiting for bookie ${id} .* which may hold the only copies`));
    await proceedWithout(east.store, 'east', [id]);
    await starting;
    assert.match((await east.notes()).join('\n'), /was not read.*\n.*cursor log of shard.*\n.*default\/t is empty/);
    await sendAll(east.client, TOPIC, ['new']);
    await ackFirst(1);
    assert.deepEqual(await readAll(east.client, TOPIC), ['new']);
  });

  it('finds a ledger that moved to other bookies, and waits for those that it cannot do without', async () => {
    east = await RestorableRegion.open('east', 3);
    const bookies = await Promise.all(['a', 'b', 'c'].map((name) => east.startBookie(name)));
    await east.startBroker();
    const producer = await east.client.createProducer({ topic: TOPIC, batching: false });
    const send = (values: string[]) => Promise.all(values.map((data) => producer.send({ data })));
    await send(numbered(10));
    await east.backUp();
    for (const [index, name] of ['d', 'e', 'f'].entries()) {
      await east.startBookie(name);
      await bookies[index]?.stop();
      await send(numbered(10, 'm', 10 + 10 * index));
    }

    await east.loseAndRestore();
    for (const name of ['a', 'd', 'e', 'f']) await east.startBookie(name);
    await east.startOffloader();
    const starting = east.startBroker();
    await logged(/waiting for bookies .* which may hold the only copies/);
    assert.deepEqual(await east.region.ledgers.list(), []);
    await east.startBookie('b');
    await logged(/waiting for bookie .* for 30 s at most/);
    await assert.rejects(proceedWithout(east.store, 'east', ['typo']), /not waiting for a bookie named typo/);
    await proceedWithout(east.store, 'east', [bookies[2]?.id ?? '']);
    await starting;
    assert.deepEqual(await readAll(east.client, TOPIC), numbered(40));
  });

  it('keeps and reports what follows a ledger that is gone, until it is released', async () => {
    east = await RestorableRegion.open();
    const first = await east.startBookie('a');
    await east.startBroker();
    await sendSealed(numbered(5));
    await east.backUp();
    await first.stop();
    const second = await east.startBookie('b');
    await sendSealed(['lost']);
    await second.stop();
    await east.startBookie('a');
    const [orphan] = await sendSealed(['orphan']);

    await east.loseAndRestore();
    await east.startAll();
    assert.deepEqual(await readAll(east.client, TOPIC), numbered(5));
    const notes = (await east.notes()).join('\n');
    assert.match(notes, /default\/t goes on from offset 5/);
    assert.match(notes, new RegExp(`ledger ${orphan?.ledgerId} of persistent://${TOPIC} could not be attached`));
    assert((await heldLedgers()).includes(Number(orphan?.ledgerId)));
    await assert.rejects(release(east.store, 'east', ['12']), /not a ledger that .* lists as kept/);
    await release(east.store, 'east', [String(orphan?.ledgerId)]);
    await eventually(async () => {
      assert(!(await heldLedgers()).includes(Number(orphan?.ledgerId)));
    });
  });

  it('reuses no sequence and no id where the tail is lost, so neither a peer nor a cursor passes over new sends', async () => {
    const west = await RestorableRegion.open('west');
    east = await RestorableRegion.open();
    try {
      await west.startAll();
      let westReplicator: RunningReplicator | undefined;
      const connect = async () => {
        await westReplicator?.stop();
        westReplicator = await west.startReplicator();
        const replicator = await east.startReplicator();
        await replicator.addPeer('west', westReplicator.address);
        await westReplicator.addPeer('east', replicator.address);
      };
      const westHolds = (values: string[]) =>
        eventually(async () => {
          assert.deepEqual(await readAll(west.client, topic), values);
        });
      const topic = 'public/geo/t';
      const first = await east.startBookie('a');
      await east.startBroker();
      await connect();
      await east.admin.write('PUT', 'namespaces/public/geo', { replication_clusters: ['east', 'west'] });
      await eventually(() => west.admin.get('namespaces/public/geo'));
      await sendSealed(numbered(5), topic);
      await east.backUp();
      await first.stop();
      await east.startBookie('b');
      const lostIds = await sendAll(east.client, topic, numbered(5, 'lost'));
      await east.startBookie('a');
      await westHolds([...numbered(5), ...numbered(5, 'lost')]);
      const consumer = await west.client.subscribe({ topic, subscription: 's', initialPosition: 'earliest' });
      for (const message of await receiveMany(consumer, 10)) await consumer.ack(message);
      await consumer.close();

      await east.loseAndRestore();
      rmSync(path.join(east.folder, 'bookie-b'), { recursive: true });
      await east.startAll();
      await connect();
      const [newId] = await sendAll(east.client, topic, numbered(3, 'new'));
      assert(newId && lostIds[0] && newId.entryId === lostIds[0].entryId && newId.ledgerId > lostIds[0].ledgerId);
      await westHolds([...numbered(5), ...numbered(5, 'lost'), ...numbered(3, 'new')]);
      await eventually(async () => {
        assert.equal((await east.admin.stats(topic)).subscriptions.s?.msgBacklog, 3);
      });
      const reader = await east.client.createReader({ topic, start: lostIds[4] ?? assert.fail() });
      assert.deepEqual(texts(await receiveMany(reader, 3)), numbered(3, 'new'));
      const late = await east.client.subscribe({ topic, subscription: 's', type: 'Shared' });
      await late.ack(lostIds[0]);
      await late.close();
      assert.deepEqual(await owed(east.client, topic, 's'), numbered(3, 'new'));
    } finally {
      await west.stop();
    }
  });

  it('comes out the same when one broker after another dies while reconciling', async () => {
    east = await RestorableRegion.open();
    await east.startAll();
    await sendSealed(numbered(5));
    await east.backUp();
    await sendSealed(numbered(5, 'm', 5));
    await sendAll(east.client, TOPIC, numbered(5, 'm', 10));
    await ackFirst(7);

    await east.loseAndRestore();
    await east.startBookie();
    await east.startOffloader();
    let deaths = 0;
    for (; await new Restoration(east.region).state.get(''); deaths++) {
      const { store } = east;
      const dying = new AbortController();
      let writesLeft = 2 * deaths + 4;
      const transact: MetadataStore['transact'] = (transaction) => {
        if (writesLeft-- <= 0) dying.abort();
        return dying.signal.aborted ? Promise.reject(new Error('killed')) : store.transact(transaction);
      };
      const [get, page, follow, hold] = [
        store.get.bind(store),
        store.page.bind(store),
        store.follow.bind(store),
        store.hold.bind(store),
      ];
      const mortal = { closed: dying.signal, get, page, follow, hold, transact } as MetadataStore;
      const broker = await east
        .startBroker({ ...east.context, region: await Region.open(mortal, 'east') })
        .catch(() => undefined);
      await broker?.stop();
    }
    assert(deaths > 2);
    await east.startBroker();
    assert.deepEqual(await readAll(east.client, TOPIC), numbered(15));
    assert.deepEqual(await owed(east.client, TOPIC, 's'), numbered(8, 'm', 7));
    assert.deepEqual(await east.notes(), []);
  });
});
