import assert from 'node:assert/strict';
import { proceedWithout } from '../../cli/metadata/actions.js';
import { Region, segmentName } from '../../lib/metadata/region.js';
import { Restoration } from '../../lib/metadata/restoration.js';
import { stampLater, stampName } from '../../lib/metadata/stamps.js';
import type { MetadataStore } from '../../lib/metadata/store.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, sendAll } from '../support/messages.js';
import { RestorableRegion, TOPIC } from './restorable-region.js';

describe('a region that is restored from an old backup', () => {
  let east: RestorableRegion;
  afterEach(() => east.stop());

  it('brings back later ledgers, topics, namespaces, partitions and subscriptions, with no offloader', async () => {
    east = await RestorableRegion.open();
    await east.startBookie();
    await east.startBroker();
    await east.sendSealed(numbered(10));
    await sendAll(east.client, TOPIC, numbered(10, 'm', 10));
    await east.ackFirst(5);
    await east.backUp();
    await east.sendSealed(numbered(10, 'm', 20));
    await sendAll(east.client, TOPIC, numbered(10, 'm', 30));
    await east.ackFirst(20);
    await east.admin.write('PUT', 'tenants/acme', { allowedClusters: ['east'] });
    await east.admin.write('PUT', 'namespaces/acme/new');
    await east.admin.write('PUT', 'persistent/acme/new/wide/partitions', 3);
    await sendAll(east.client, 'acme/new/wide-partition-2', ['wide']);
    await (await east.client.subscribe({ topic: 'acme/new/quiet', subscription: 's' })).close();

    await east.loseAndRestore();
    await east.startBookie();
    const starting = east.startBroker();
    await east.logs(/waiting for an offloader to read the bucket/);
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
    await east.sendSealed(numbered(10));
    await east.allDropped();
    await sendAll(east.client, TOPIC, numbered(10, 'm', 10));
    await east.ackFirst(1);
    await east.backUp();
    const backedUp = await east.heldLedgers();
    // Each owner adds a delta ledger, and enough of those are folded into a snapshot.
    for (let round = 2; round < 9; round++) {
      await broker.stop();
      broker = await east.startBroker();
      await east.sendSealed(numbered(10, 'm', 10 * round));
      await east.ackFirst(2);
    }
    await east.sendSealed(['only in the bucket'], 'public/default/cold');
    await east.allDropped();
    await eventually(async () => {
      assert.deepEqual(
        (await east.heldLedgers()).filter((id) => backedUp.includes(id)),
        [],
      );
    });
    const segments = east.objects('.segment');

    await east.loseAndRestore();
    await east.startAll();
    assert.deepEqual(await east.notes(), []);
    assert.deepEqual(await readAll(east.client, 'public/default/cold'), ['only in the bucket']);
    assert.deepEqual(await owed(east.client, TOPIC, 's'), numbered(75, 'm', 15));
    await east.unload();
    await east.allDropped();
    assert.deepEqual(await readAll(east.client, TOPIC), [...numbered(90), 'the end']);
    assert.deepEqual(
      segments.filter((name) => !east.objects('.segment').includes(name)),
      [],
    );
  });

  it('leaves deleted topics deleted, and gives a name to its newest life', async () => {
    east = await RestorableRegion.open();
    await east.startAll();
    for (const topic of [TOPIC, 'public/default/again']) await east.sendSealed(['old'], topic);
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
    await east.logs(/waiting for bookies .* which may hold the only copies/);
    assert.deepEqual(await east.region.ledgers.list(), []);
    await east.startBookie('b');
    await east.logs(/waiting for bookie .* for 30 s at most/);
    await assert.rejects(proceedWithout(east.store, 'east', ['typo']), /not waiting for a bookie named typo/);
    await proceedWithout(east.store, 'east', [bookies[2]?.id ?? '']);
    await starting;
    assert.deepEqual(await readAll(east.client, TOPIC), numbered(40));
  });

  it('comes out the same when one broker after another dies while reconciling', async () => {
    east = await RestorableRegion.open();
    await east.startAll();
    await east.sendSealed(numbered(5));
    await east.backUp();
    await east.sendSealed(numbered(5, 'm', 5));
    await sendAll(east.client, TOPIC, numbered(5, 'm', 10));
    await east.ackFirst(7);

    await east.loseAndRestore();
    await east.startBookie();
    await east.startOffloader();
    let deaths = 0;
    for (; await new Restoration(east.region).state.get(''); deaths++) {
      const { store } = east;
      const dying = new AbortController();
      let writesLeft = deaths + 2;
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

  it("can go by stamps, since a ledger's is later than that of an empty one from a broker whose clock was ahead", async () => {
    east = await RestorableRegion.open();
    await east.startBookie();
    await east.startBroker();
    await east.sendSealed(['first']);
    const { segments, ledgers, store, tag } = east.region;
    const { topic, origin } = (await segments.first(''))?.value ?? assert.fail();
    const ledgerId = stampLater(origin, 3_600_000) + tag;
    const segment = segments.put(segmentName(origin, ledgerId), { topic, origin, ledgerId });
    const ledger = ledgers.put(stampName(ledgerId), {
      state: 'closed',
      lastEntry: -1,
      referrer: segment.key,
      fragments: [{ firstEntry: 0, ensemble: [] }],
    });
    await store.transact({ puts: [segment, ledger] });
    const [id] = await sendAll(east.client, TOPIC, ['second']);
    assert(Number(id?.ledgerId) > ledgerId);
  });

  it('gives a plain topic the name that it took from a partitioned one', async () => {
    east = await RestorableRegion.open();
    await east.startAll();
    await east.admin.write('PUT', `persistent/${TOPIC}/partitions`, 2);
    await east.backUp();
    await east.admin.write('DELETE', `persistent/${TOPIC}/partitions`);
    await sendAll(east.client, TOPIC, ['plain']);

    await east.loseAndRestore();
    await east.startAll();
    assert.deepEqual(await east.admin.get('persistent/public/default'), [`persistent://${TOPIC}`]);
    assert.deepEqual(await readAll(east.client, TOPIC), ['plain']);
    assert.match((await east.notes()).join(), /is no longer partitioned/);
  });

  it("waits for a single bookie where a namespace's policy confirms a single copy", async () => {
    east = await RestorableRegion.open('east', 2);
    await Promise.all(['a', 'b', 'c'].map((name) => east.startBookie(name)));
    await east.startBroker();
    await east.admin.write('POST', 'namespaces/public/default/persistence', {
      bookkeeperEnsemble: 1,
      bookkeeperWriteQuorum: 1,
      bookkeeperAckQuorum: 1,
    });
    await east.backUp();

    await east.loseAndRestore();
    const starting = east.startAll(['a', 'b']);
    await east.logs(/waiting for bookie .* which may hold the only copies/);
    await east.startBookie('c');
    await starting;
  });
});
