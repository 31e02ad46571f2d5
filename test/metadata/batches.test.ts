import assert from 'node:assert/strict';
import { pino } from 'pino';
import { EtcdStore } from '../../lib/metadata/etcd-store.js';
import { startEtcd, type TestEtcd } from '../support/etcd.js';
import { numbered } from '../support/messages.js';

describe('the calls to etcd of one turn', () => {
  let etcd: TestEtcd;
  let store: EtcdStore;

  before(async () => {
    etcd = await startEtcd();
    store = await EtcdStore.connect([etcd.endpoint], pino({ level: 'silent' }));
  });
  after(async () => {
    await store.close();
    await etcd.stop();
  });

  const put = (key: string, value = Buffer.from(key)) => ({ key, value });
  const missing = (key: string) => ({ key, revision: 0 });

  it('share revisions, and each has its own outcome', async () => {
    const keys = numbered(500, 'own/');
    const isDoomed = (index: number) => index % 3 === 0;
    const revisions = await Promise.all(
      keys.map((key, index) =>
        store.transact({ guards: [{ key, revision: Number(isDoomed(index)) }], puts: [put(key)] }),
      ),
    );
    const stored = await Promise.all(keys.map((key) => store.get(key)));
    assert.deepEqual(
      stored,
      keys.map((key, index) => (isDoomed(index) ? undefined : { ...put(key), revision: revisions[index] })),
    );
    assert(revisions.every((revision, index) => (revision === undefined) === isDoomed(index)));
    assert(new Set(revisions).size < 20);
  });

  it("never both pass where each breaks the other's guard", async () => {
    const rivals = numbered(100, 'skew/').map((key) =>
      Promise.all([
        store.transact({ guards: [missing(`${key}/a`)], puts: [put(`${key}/b`)] }),
        store.transact({ guards: [missing(`${key}/b`)], puts: [put(`${key}/a`)] }),
      ]),
    );
    for (const outcomes of await Promise.all(rivals)) assert.equal(outcomes.filter(Boolean).length, 1);
  });

  it("stay within etcd's limits, and may write one key", async () => {
    const revisions = await Promise.all(
      numbered(120, 'limits/').flatMap((key) => [
        store.transact({ puts: [put(key, Buffer.alloc(100_000))] }),
        store.transact({ puts: numbered(100, `${key}/`).map((inner) => put(inner)) }),
        store.transact({ puts: [put('limits/same')] }),
        store.transact({ deletes: ['limits/same'] }),
      ]),
    );
    assert(revisions.every(Boolean));
    const fullest = numbered(200, 'fullest/').map((key) =>
      store.transact({ puts: numbered(16, `${key}/`).map((inner) => put(inner, Buffer.alloc(1000))) }),
    );
    assert((await Promise.all(fullest)).every(Boolean));
  });

  it('give pages of their full length', async () => {
    await store.transact({ puts: numbered(100, 'paged/').map((key) => put(key)) });
    const pages = await Promise.all([1, 32, 33, 1000].map((limit) => store.page('paged/', 'paged/', limit)));
    assert.deepEqual(
      pages.map(({ items }) => items.length),
      [1, 32, 33, 100],
    );
  });
});
