import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { numbered } from '../support/messages.js';
import type { TestBroker, TestRegion } from '../support/test-region.js';
import { useBroker } from './use-broker.js';

describe("the admin API's lists of topics", () => {
  let east: TestRegion;
  let broker: TestBroker;
  let namespace = '';
  let namespaces = 0;

  useBroker(async (setUp) => {
    ({ east, broker } = setUp);
    namespace = `public/listed-${namespaces++}`;
    await broker.admin.write('PUT', `namespaces/${namespace}`);
  });
  afterEach(() => {
    mock.restoreAll();
  });

  const full = (name: string) => `persistent://${namespace}/${name}`;
  const ask = (path: string, method = 'GET') => fetch(`${broker.adminUrl}/admin/v2/${path}`, { method });

  /** Only their rows, which is all that a list reads. */
  async function record(names: string[]) {
    const { store, topics } = east.region;
    for (let at = 0; at < names.length; at += 100) {
      await store.transact({ puts: names.slice(at, at + 100).map((name) => topics.put(`${namespace}/${name}`, {})) });
    }
    return names.map(full);
  }

  async function pagesOf(path: string, limit: number, query = '') {
    const pages: string[][] = [];
    for (let after = ''; ;) {
      const page = await broker.admin.get<string[]>(
        `${path}?limit=${limit}&after=${encodeURIComponent(after)}${query}`,
      );
      pages.push(page);
      if (page.length < limit) return pages;
      after = page.at(-1) ?? '';
    }
  }

  it('come in pages, of either kind or both', async () => {
    const [a, ab, plus, han, face] = await record(['a', 'a b', 'a+&"', '漢', '😀']);
    await broker.admin.write('PUT', `non-persistent/${namespace}/z`);
    const fleeting = `non-${full('z')}`;
    assert.deepEqual(await pagesOf(`persistent/${namespace}`, 2), [[a, ab], [plus, han], [face]]);
    assert.deepEqual(await pagesOf(`non-persistent/${namespace}`, 1), [[fleeting], []]);
    const all = await pagesOf(`namespaces/${namespace}/topics`, 1, '&mode=ALL');
    assert.deepEqual(all.flat(), [fleeting, a, ab, plus, han, face]);
    assert.deepEqual(await broker.admin.get(`persistent/${namespace}?after=${full('gone')}`), [han, face]);
  });

  it('come in pages for partitioned topics too, without those that were deleted', async () => {
    const path = `persistent/${namespace}`;
    for (const name of ['a', 'b', 'c', 'd']) await broker.admin.write('PUT', `${path}/${name}/partitions`, 1);
    await broker.admin.write('DELETE', `${path}/b/partitions`);
    assert.deepEqual(await broker.admin.get(`${path}/partitioned?limit=1`), [full('a')]);
    assert.deepEqual(await pagesOf(`${path}/partitioned`, 2), [[full('a'), full('c')], [full('d')]]);
  });

  it('fill a page with those that a selector picks', async () => {
    for (const name of ['a', 'b', 'c', 'd', 'e']) await broker.admin.write('PUT', `persistent/${namespace}/${name}`);
    for (const name of ['b', 'd', 'e']) {
      await broker.admin.write('PUT', `persistent/${namespace}/${name}/labels`, { team: 'pay' });
    }
    for (const path of [`persistent/${namespace}`, `namespaces/${namespace}/topics`]) {
      assert.deepEqual(await pagesOf(path, 2, '&labels=team'), [[full('b'), full('d')], [full('e')]]);
    }
  });

  it('are whole without a limit, however long', async () => {
    const names = await record(numbered(2500, 'topic-').sort());
    assert.deepEqual(await broker.admin.get(`namespaces/${namespace}/topics`), names);
    assert.deepEqual(await broker.admin.get(`persistent/${namespace}`), names);
    assert.deepEqual((await pagesOf(`persistent/${namespace}`, 1001)).flat(), names);
    assert.equal((await ask(`persistent/${namespace}`, 'HEAD')).status, 200);
  });

  it('never pass for whole when the store fails part of the way', async () => {
    await record(numbered(2500, 'topic-'));
    const { store } = east.region;
    const page = store.page.bind(store);
    let pagesLeft = 1;
    mock.method(store, 'page', (prefix: string, from: string, limit: number) =>
      prefix.includes(namespace) && pagesLeft-- <= 0
        ? Promise.reject(new MetadataUnavailableError('down'))
        : page(prefix, from, limit),
    );
    assert.equal((await ask(`persistent/${namespace}`)).status, 503);
    pagesLeft = 2;
    await assert.rejects(
      ask(`persistent/${namespace}`).then((response) => response.text()),
      TypeError,
    );
  });

  it('refuse a bad limit, and a name from another list', async () => {
    for (const [query, cause] of [
      ['limit=0', /limit/],
      ['limit=many', /limit/],
      ['after=persistent://public/other/a', /after must be/],
      [`after=non-${full('a')}`, /after must be/],
    ] as const) {
      const response = await ask(`persistent/${namespace}?${query}`);
      assert.equal(response.status, 400);
      assert.match(await response.text(), cause);
    }
    assert.equal((await ask('persistent/public/missing?limit=1')).status, 404);
  });

  it('are not read to learn that a namespace has topics', async () => {
    await record(['a', 'b']);
    const page = mock.method(east.region.store, 'page');
    const response = await ask(`namespaces/${namespace}`, 'DELETE');
    assert.equal(response.status, 409);
    assert((await response.text()).includes(`such as ${full('a')}`));
    const reads = page.mock.calls.filter((call) => call.arguments[0] === east.region.topics.key(`${namespace}/`));
    assert.deepEqual(
      reads.map((call) => call.arguments[2]),
      [1],
    );
  });
});
