import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import path from 'node:path';
import { useS3 } from '../archive/use-s3.js';
import { flipBit } from '../bookie/harness.js';
import { eventually } from '../support/eventually.js';
import { readAll, sendAll } from '../support/messages.js';
import { RestorableRegion, TOPIC } from './restorable-region.js';

/** Its folder's name does not tell its own. */
const HASHED = 'public/default/Orders';

describe("a restore's survey of the bucket", () => {
  let east: RestorableRegion;
  beforeEach(async () => (east = await RestorableRegion.open()));
  afterEach(() => east.stop());

  const start = async () => {
    await east.startAll();
    await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
    await east.backUp();
  };
  /** An object for each value, and no other copy. */
  const archive = async (topic: string, ...values: string[]) => {
    for (const value of values) await east.sendSealed([value], topic);
    await east.allDropped();
    await eventually(async () => {
      assert.equal((await east.heldLedgers()).length, (await east.region.ledgers.list()).length);
    });
  };
  const damageEnd = (name = '') => {
    const file = path.join(east.bucketDir, name);
    flipBit(file, statSync(file).size - 30);
  };

  it("loses nothing to damaged footers, wherever a topic's name is to be found", async () => {
    await start();
    const [backedUp, byFooter, byLedger] = [`${HASHED}1`, `${HASHED}2`, `${HASHED}3`];
    await archive(backedUp, 'a');
    await east.backUp();
    await archive(byFooter, 'a');
    const sound = east.objects('.segment').filter((name) => name.includes('orders2'));
    await archive(TOPIC, 'a', 'b');
    await archive(byLedger, 'a');
    for (const topic of [backedUp, byFooter]) await archive(topic, 'b');
    await sendAll(east.client, byLedger, ['b']);

    await east.loseAndRestore();
    for (const name of east.objects('.segment')) if (!sound.includes(name)) damageEnd(name);
    await east.startAll();
    assert.deepEqual(await east.notes(), []);
    for (const topic of [TOPIC, backedUp, byFooter, byLedger]) {
      assert.deepEqual(await readAll(east.client, topic), ['a', 'b'], topic);
    }
  });

  it("keeps the backup's root where its head is damaged, and the ledgers that follow", async () => {
    await start();
    await archive(TOPIC, 'a');
    await east.backUp();
    await sendAll(east.client, TOPIC, ['b']);

    await east.loseAndRestore();
    const [head] = east.objects('.head');
    damageEnd(head);
    await east.startAll();
    assert.deepEqual(await east.notes(), []);
    assert.equal((await east.admin.get<{ entryId: number }>(`persistent/${TOPIC}/lastMessageId`)).entryId, 1);
  });

  describe('on an S3 server', () => {
    const s3 = useS3();

    it('finds what was offloaded since the backup, with two offloaders at once', async () => {
      east.bucket = { bucket: s3().bucket, s3Endpoint: s3().endpoint };
      await start();
      await archive(TOPIC, 'a', 'b');
      await archive(HASHED, 'c');

      await east.loseAndRestore();
      await Promise.all([east.startOffloader(), east.startOffloader(), east.startBookie()]);
      await east.startBroker();
      assert.deepEqual(await east.notes(), []);
      assert.deepEqual(await readAll(east.client, TOPIC), ['a', 'b']);
      assert.deepEqual(await readAll(east.client, HASHED), ['c']);
    });
  });
});
