import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { proceedWithout, release } from '../../cli/metadata/actions.js';
import type { RunningReplicator } from '../../services/replicator/replicator.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll, texts } from '../support/messages.js';
import { RestorableRegion, TOPIC } from './restorable-region.js';

describe('a restore that does not find everything', () => {
  let east: RestorableRegion;
  afterEach(() => east.stop());

  it('deletes no object that it could not attach, though later ledgers take the same offsets', async () => {
    east = await RestorableRegion.open();
    await east.startAll();
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
    await east.admin.write('PUT', `persistent/${TOPIC}`);
    await east.backUp();
    await east.sendSealed(['stranded']);
    await east.allDropped();
    await eventually(async () => {
      assert.equal((await east.heldLedgers()).length, (await east.region.ledgers.list()).length);
    });

    await east.loseAndRestore();
    for (const head of east.objects('.head')) rmSync(path.join(east.bucketDir, head));
    await east.startAll();
    assert.match((await east.notes()).join(), /objects under .*default\/t\/.* have no sound manifest/);
    await east.sendSealed(['new']);
    await east.allDropped();
    assert.deepEqual(await readAll(east.client, TOPIC), ['new']);
    assert.equal(east.objects('.segment').length, 2);
  });

  it('serves a topic whose messages and cursor log are all gone, and says so', async () => {
    east = await RestorableRegion.open();
    const { id } = await east.startBookie('a');
    await east.startBroker();
    await east.sendSealed(numbered(5));
    await east.ackFirst(2);
    await east.backUp();

    await east.loseAndRestore();
    const starting = east.startAll(['b']);
    await east.logs(new RegExp(`waiting for bookie ${id} .* which may hold the only copies`));
    await proceedWithout(east.store, 'east', [id]);
    await starting;
    assert.match((await east.notes()).join('\n'), /was not read.*\n.*cursor log of shard.*\n.*default\/t is empty/);
    await sendAll(east.client, TOPIC, ['new']);
    await east.ackFirst(1);
    assert.deepEqual(await readAll(east.client, TOPIC), ['new']);
  });

  it('keeps and reports what follows a ledger that is gone, until it is released', async () => {
    east = await RestorableRegion.open();
    const first = await east.startBookie('a');
    await east.startBroker();
    await east.sendSealed(numbered(5));
    await east.backUp();
    await first.stop();
    const second = await east.startBookie('b');
    await east.sendSealed(['lost']);
    await second.stop();
    await east.startBookie('a');
    const [orphan] = await east.sendSealed(['orphan']);

    await east.loseAndRestore();
    await east.startAll();
    assert.deepEqual(await readAll(east.client, TOPIC), numbered(5));
    const notes = (await east.notes()).join('\n');
    assert.match(notes, /default\/t goes on from offset 5/);
    assert.match(notes, new RegExp(`ledger ${orphan?.ledgerId} of persistent://${TOPIC} could not be attached`));
    assert((await east.heldLedgers()).includes(Number(orphan?.ledgerId)));
    await assert.rejects(release(east.store, 'east', ['12']), /not a ledger that .* lists as kept/);
    await release(east.store, 'east', [String(orphan?.ledgerId)]);
    await eventually(async () => {
      assert(!(await east.heldLedgers()).includes(Number(orphan?.ledgerId)));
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
      await east.sendSealed(numbered(5), topic);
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

  it('attaches the ledgers of a bookie that turns up late, when it is restored again', async () => {
    east = await RestorableRegion.open();
    const first = await east.startBookie('a');
    await east.startBroker();
    await east.sendSealed(['early']);
    await east.backUp();
    await first.stop();
    await east.startBookie('b');
    await east.sendSealed(['late']);
    await east.startBookie('a');

    await east.loseAndRestore();
    await east.startAll(['a']);
    assert.deepEqual(await readAll(east.client, TOPIC), ['early']);
    await east.restoreOver();
    await east.startAll(['a', 'b']);
    assert.deepEqual(await readAll(east.client, TOPIC), ['early', 'late']);
    await east.ackFirst(2);
    assert.deepEqual(await owed(east.client, TOPIC, 's'), []);
  });

  it("keeps a late bookie's ids void and its cursor ledger, when restored again after further use", async () => {
    east = await RestorableRegion.open();
    const first = await east.startBookie('a');
    const broker = await east.startBroker();
    await east.sendSealed(['early']);
    await east.ackFirst(0);
    await broker.stop();
    await east.backUp();
    await east.startBookie('b');
    const lateBroker = await east.startBroker();
    await east.admin.stats(TOPIC);
    await first.stop();
    const [lateId] = await sendAll(east.client, TOPIC, ['late']);
    await (await east.client.subscribe({ topic: TOPIC, subscription: 'late' })).close();
    const lateCursorLedger = (await east.region.cursorLogs.list())[0]?.value.deltaLedgerIds.at(-1);
    await lateBroker.stop();

    await east.loseAndRestore();
    await east.startAll(['a']);
    await east.sendSealed(['new']);
    await east.ackFirst(1);
    await east.restoreOver();
    await east.startAll(['a', 'b']);
    assert.match(
      (await east.notes()).join('\n'),
      new RegExp(`ledger ${lateCursorLedger} of the cursor log .* is kept`),
    );
    const consumer = await east.client.subscribe({ topic: TOPIC, subscription: 's', type: 'Shared' });
    await consumer.ack(lateId ?? assert.fail());
    await consumer.close();
    assert.deepEqual(await owed(east.client, TOPIC, 's'), ['new']);
  });
});
