import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { flipBit } from '../bookie/harness.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { readAll, sendAll } from '../support/messages.js';
import { TestRegion } from '../support/test-region.js';
import { payloadOf, RawClient } from './raw-client.js';

describe('a broker whose storage fails', () => {
  let east: TestRegion;
  let areWritesRefused = false;

  beforeEach(async () => {
    const store = await EmbeddedStore.open(temporaryFolder());
    const transact = store.transact.bind(store);
    store.transact = (transaction) =>
      areWritesRefused ? Promise.reject(new MetadataUnavailableError('down')) : transact(transaction);
    east = await TestRegion.start('east', store);
  });
  afterEach(async () => {
    areWritesRefused = false;
    await east.stop();
  });

  it('reads an offloaded ledger from the bucket when its copy on the bookies is damaged', async () => {
    await east.startOffloader();
    const broker = await east.startBroker();
    const client = east.client(broker);
    await sendAll(client, 't', ['precious']);
    await broker.admin.write('PUT', 'persistent/public/default/t/unload');
    const logs = path.join(east.folder, 'bookie/entry-logs');
    const [file, at] = await eventually(async () => {
      assert.equal((await east.region.archives.list()).length, 1);
      const file = path.join(logs, readdirSync(logs)[0] ?? assert.fail());
      const at = readFileSync(file).indexOf('precious');
      assert(at > 0);
      return [file, at] as const;
    });
    flipBit(file, at);
    assert.deepEqual(await readAll(client, 't'), ['precious']);
  });

  it("answers a producer whose name is held by a closed connection's unfinished write", async () => {
    const broker = await east.startBroker();
    const first = await RawClient.producer(broker.serviceUrl, 't');
    const second = await RawClient.open(broker.serviceUrl);
    areWritesRefused = true;
    const payload = payloadOf(0, 'a');
    first.send(0, payload);
    first.write({ closeProducer: { producerId: 1, requestId: 2 } });
    first.socket.end();
    await first.closed();
    const producer = { topic: 't', producerId: 1, requestId: 1, producerName: 'p' };
    assert.equal((await second.ask({ producer }, 'error')).error, 'ProducerBusy');
    areWritesRefused = false;
    await eventually(() => second.ask({ producer }, 'producerSuccess'));
    second.send(0, payload);
    assert.deepEqual(await second.receipts(1), [0]);
  });
});
