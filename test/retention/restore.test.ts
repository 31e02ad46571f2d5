import assert from 'node:assert/strict';
import { RestorableRegion, TOPIC } from '../metadata/restorable-region.js';
import { eventually } from '../support/eventually.js';
import { owed, readAll, receiveMany } from '../support/messages.js';
import { KEEP_NOTHING } from './scene.js';

describe('an archive with gaps', () => {
  let east: RestorableRegion;
  beforeEach(async () => (east = await RestorableRegion.open()));
  afterEach(() => east.stop());

  for (const way of ['loseAndRestore', 'loseAndRebuild'] as const) {
    it(`is whole, and reports no loss, after ${way === 'loseAndRestore' ? 'a restore' : 'a rebuild'}`, async () => {
      await east.startAll();
      await east.admin.write('PUT', 'namespaces/public/default/offloadDeletionLagMs', 0);
      await east.sendSealed(['a']);
      await east.backUp();
      for (const text of ['b', 'c', 'd']) await east.sendSealed([text]);
      await east.allDropped();
      const consumer = await east.client.subscribe({ topic: TOPIC, subscription: 's', initialPosition: 'earliest' });
      for (const message of await receiveMany(consumer, 4))
        if (message.data.toString() !== 'b') await consumer.ack(message);
      await consumer.close();
      await east.admin.write('POST', 'namespaces/public/default/retention', KEEP_NOTHING);
      await east.admin.write('POST', `persistent/${TOPIC}/trim`);
      const holds = (count: number) =>
        eventually(() => {
          assert.equal(east.objects('.segment').length, count);
        });
      await holds(1);

      await east[way]();
      await east.startAll();
      assert.deepEqual(
        (await east.notes()).filter((note) => note.includes(TOPIC)),
        [],
      );
      await east.sendSealed(['e']);
      await holds(2);
      assert.deepEqual(await readAll(east.client, TOPIC), ['b', 'e']);
      assert.deepEqual(await owed(east.client, TOPIC, 's'), ['b', 'e']);
    });
  }
});
