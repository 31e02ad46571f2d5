import assert from 'node:assert/strict';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { Mirror } from '../../lib/metadata/mirror.js';
import { Region } from '../../lib/metadata/region.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';

describe('a list of nodes after an outage', () => {
  it('drops a dead node, though another one came during the read that was to decide', async () => {
    const store = Object.assign(await EmbeddedStore.open(temporaryFolder()), { isSettling: true });
    try {
      const region = await Region.open(store, 'east');
      const leave = await region.register('broker', 'dead', {});
      const mirror = await Mirror.open(region.nodes('broker'), store.closed);
      const page = store.page.bind(store);
      store.page = async (...range) => {
        store.page = page;
        const overtaken = await page(...range);
        await region.register('broker', 'new', {});
        await eventually(() => mirror.get('new') ?? assert.fail());
        return overtaken;
      };
      await leave();
      assert(mirror.get('dead'));
      store.isSettling = false;
      await eventually(() => {
        assert.deepEqual(
          mirror.rows().map(({ name }) => name),
          ['new'],
        );
      });
    } finally {
      await store.close();
    }
  });
});
