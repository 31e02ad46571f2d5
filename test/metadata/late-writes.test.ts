import assert from 'node:assert/strict';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import type { Transaction } from '../../lib/metadata/store.js';
import { temporaryFolder } from '../support/folders.js';
import { sendAll } from '../support/messages.js';
import { TestRegion } from '../support/test-region.js';

describe('a write that was given up, and reaches the store late', () => {
  it('brings back no ledger that has been deleted meanwhile', async () => {
    const store = await EmbeddedStore.open(temporaryFolder());
    const transact = store.transact.bind(store);
    const sent: Transaction[] = [];
    store.transact = (transaction) => {
      sent.push(transaction);
      return transact(transaction);
    };
    const east = await TestRegion.start('east', store);
    try {
      const broker = await east.startBroker();
      await sendAll(east.client(broker), 't', ['one']);
      const creation = sent.find(({ puts }) => puts?.some(({ key }) => key.startsWith(east.region.segments.prefix)));
      await broker.admin.write('DELETE', 'persistent/public/default/t?force=true');
      assert.equal(await transact(creation ?? assert.fail()), undefined);
    } finally {
      await east.stop();
    }
  });
});
