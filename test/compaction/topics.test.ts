import assert from 'node:assert/strict';
import { MetadataUnavailableError, type Transaction } from '../../lib/metadata/store.js';
import { deferred } from '../../lib/runtime/async.js';
import { TOMBSTONE_GRACE_MS } from '../../services/broker/compaction/tombstones.js';
import { encodeSummary, summaryOf } from '../../services/broker/compaction/summary.js';
import { newCompactionServices } from '../../services/broker/compaction/services.js';
import { RawClient } from '../broker/raw-client.js';
import { Storage } from '../operator/storage.js';
import { eventually } from '../support/eventually.js';
import { readAll, receiveMany } from '../support/messages.js';
import { batchOf, type Pair } from './batches.js';
import { compact, readCompacted, TABLE, trimTo, write } from './tables.js';

describe('a compacted topic', () => {
  let east: Storage;
  beforeEach(async () => (east = await Storage.start([{}])));
  afterEach(() => east.cluster.stop());

  it('keeps its survivors when retention removes the log, and its log until that has been compacted', async () => {
    const [, kept] = await write(east, ['a=1', 'b=1', 'c=1', 'a=2', 'gone=1', 'gone=']);
    await compact(east);
    await write(east, ['c=2']);
    await trimTo(east, 1);
    assert.deepEqual(await readCompacted(east), ['b=1', 'c=1', 'a=2', 'c=2']);
    await compact(east);
    await trimTo(east, 0);
    await east.restartBroker();
    assert.deepEqual(await readAll(east.client, TABLE), []);
    assert.deepEqual(await readCompacted(east), ['b=1', 'a=2', 'c=2']);
    assert.deepEqual(await readCompacted(east, TABLE, { start: kept ?? assert.fail() }), [
      'b=1',
      'a=2',
      'gone=',
      'c=2',
    ]);
  });

  it('forgets a tombstone after the grace period, once every subscription that has begun is past it', async () => {
    const [first = assert.fail()] = await write(east, ['first=1', 'a=1', 'a=', 'last=1']);
    await east.subscribe(TABLE, 'begun', 2);
    await east.subscribe(TABLE, 'untouched');
    const afterAging = async (agedMs: number) => {
      await east.admin.write('PUT', `persistent/${TABLE}/unload`);
      const { annexes, store } = east.region;
      const [{ name, value } = assert.fail()] = await annexes.list();
      const summary = encodeSummary({ ...summaryOf(value), agedSinceMs: Date.now() - agedMs });
      await store.transact({ puts: [annexes.put(name, { ...value, summary })] });
      await compact(east);
      return readCompacted(east, TABLE, { start: first });
    };
    await compact(east);
    assert.deepEqual(await afterAging(TOMBSTONE_GRACE_MS), ['first=1', 'a=', 'last=1']);
    await east.subscribe(TABLE, 'begun', 1);
    assert.deepEqual(await afterAging(TOMBSTONE_GRACE_MS / 2), ['first=1', 'a=', 'last=1']);
    assert.deepEqual(await afterAging(TOMBSTONE_GRACE_MS), ['first=1', 'last=1']);
  });

  it('is woken and compacted when it is idle, and past a threshold that is set later', async () => {
    await write(east, [`a=${'large'.repeat(1000)}`, 'a=2']);
    await write(east, ['a=1', 'a=2'], 'public/default/small');
    await east.admin.write('PUT', 'namespaces/public/default/compactionThreshold', 4000);
    await eventually(async () => {
      const installed = (await east.region.annexes.list()).filter(({ value }) => value.isInstalled);
      assert.deepEqual(
        installed.map(({ value }) => value.topic),
        [`persistent://${TABLE}`],
      );
    });
    assert.deepEqual(await readCompacted(east), ['a=2']);
  });

  it('is compacted in steps when its keys outgrow the memory of a run', async function () {
    this.timeout(180_000);
    // At over 160 bytes a key.
    const batchCount = Math.ceil(newCompactionServices().tableBytesMax / 160 / 10_000);
    const producer = await RawClient.producer(east.broker.serviceUrl, TABLE);
    for (let batch = 0; batch < batchCount; batch++) {
      const pairs = Array.from({ length: 10_000 }, (_, index): Pair => [`${batch}/${index}`, 'old']);
      producer.send(batch, batchOf(pairs, { sequenceId: batch }));
      await producer.receipts(1);
    }
    producer.socket.destroy();
    const [start = assert.fail()] = await write(east, ['0/0=new', '0/1=', `${batchCount - 1}/0=new`]);
    await compact(east);
    const { compaction } = await east.admin.get<{ compaction: Record<string, number> }>(`persistent/${TABLE}/stats`);
    assert.equal(compaction.lastCompactionRemovedEventCount, 3);
    assert.deepEqual(await readCompacted(east, TABLE, { start }), ['0/0=new', '0/1=', `${batchCount - 1}/0=new`]);
  });

  it('has one view at a time, and none once it is deleted', async () => {
    for (const change of ['a=1', 'a=2']) {
      await write(east, [change]);
      const ledgerId = await compact(east);
      assert.deepEqual(
        (await east.region.annexes.list()).map(({ value }) => value.ledgerId),
        [ledgerId],
      );
    }
    await east.admin.write('DELETE', `persistent/${TABLE}`);
    assert.deepEqual(
      (await east.region.ledgers.list()).filter(({ value }) => !value.referrer.includes('cursor-logs')),
      [],
    );
  });

  describe('whose run is cut short', () => {
    const isOfAnnex = (key: string) => key.startsWith(east.region.annexes.prefix);
    const installs = ({ puts = [], deletes = [] }: Transaction) => deletes.some(isOfAnnex) && puts.length > 0;
    const annexLedgers = async () =>
      (await east.region.ledgers.list())
        .filter(({ value }) => isOfAnnex(value.referrer))
        .map(({ name }) => Number(name));
    let first = 0;

    beforeEach(async () => {
      await write(east, ['a=1', 'b=1']);
      first = await compact(east);
      await trimTo(east, 0);
      await write(east, ['a=2']);
    });

    it('deletes the unfinished ledger when it is next loaded', async () => {
      const { store } = east.region;
      const transact = store.transact.bind(store);
      store.transact = (transaction) => (installs(transaction) ? new Promise(() => undefined) : transact(transaction));
      await east.admin.write('PUT', `persistent/${TABLE}/compaction`);
      await eventually(async () => {
        assert.equal((await annexLedgers()).length, 2);
      });
      await east.abandonLedgers();
      await eventually(async () => {
        assert.deepEqual(await readCompacted(east), ['a=1', 'b=1', 'a=2']);
        assert.deepEqual(await annexLedgers(), [first]);
      });
    });

    it('keeps a view that is installed just as the next load would delete it', async () => {
      const { store } = east.region;
      const transact = store.transact.bind(store);
      const held = deferred<Transaction>();
      let late: Transaction | undefined;
      store.transact = async (transaction) => {
        if (installs(transaction)) {
          held.resolve((late = transaction));
          return new Promise(() => undefined);
        }
        if (late && transaction.deletes?.some(isOfAnnex)) await transact(late);
        return transact(transaction);
      };
      await east.admin.write('PUT', `persistent/${TABLE}/compaction`);
      await held.promise;
      await east.admin.write('PUT', `persistent/${TABLE}/unload`);
      assert.deepEqual(await readCompacted(east), ['b=1', 'a=2']);
    });

    it('deletes a view that it could not install', async () => {
      const { store } = east.region;
      const get = store.get.bind(store);
      store.get = (key) => (isOfAnnex(key) ? Promise.reject(new MetadataUnavailableError('down')) : get(key));
      await east.admin.write('PUT', `persistent/${TABLE}/compaction`);
      await eventually(async () => {
        assert.deepEqual(await east.admin.get(`persistent/${TABLE}/compaction`), {
          status: 'ERROR',
          lastError: 'down',
        });
      });
      assert.deepEqual(await annexLedgers(), [first]);
    });
  });

  it('ends on the later write in both of two regions that were written while apart', async () => {
    const west = await Storage.start([{}], {}, 'west');
    try {
      const topic = 'acme/geo/t';
      const regions = [east, west];
      await east.pairWith(west);
      await east.admin.write('PUT', 'namespaces/acme/geo', { replication_clusters: ['east', 'west'] });
      await eventually(() => west.admin.get('namespaces/acme/geo'));
      await Promise.all(
        regions.map((one) =>
          write(
            one,
            Array.from({ length: 50 }, (_, index) => `k${index}=${one.region.name}`),
            topic,
          ),
        ),
      );
      await eventually(async () => {
        for (const { client } of regions) assert.equal((await readAll(client, topic)).length, 100);
      });
      const tables = [];
      for (const one of regions) {
        await compact(one, topic);
        const consumer = await one.client.subscribe({
          topic,
          subscription: one.region.name,
          initialPosition: 'earliest',
          readCompacted: true,
        });
        await Promise.all((await receiveMany(consumer, 50)).map((message) => consumer.ack(message)));
        await consumer.close();
        tables.push((await readCompacted(one, topic)).sort());
      }
      assert.equal(tables[0]?.length, 50);
      assert.deepEqual(tables[0], tables[1]);
    } finally {
      await west.cluster.stop();
    }
  });
});
