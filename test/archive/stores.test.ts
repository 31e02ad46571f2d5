import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { FolderStore } from '../../lib/archive/folder-store.js';
import { keyPart } from '../../lib/archive/keys.js';
import { PART_BYTES, S3Store } from '../../lib/archive/s3-store.js';
import { removeFolder, type ObjectStore } from '../../lib/archive/store.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { startS3Proxy } from './s3-proxy.js';
import { collect } from './sample-log.js';
import { useS3 } from './use-s3.js';

function keepsTheContract(storeOf: () => ObjectStore) {
  const keysIn = async (folder: string) => (await collect(storeOf().list(folder))).map(({ key }) => key);

  for (const size of [1, PART_BYTES, 2 * PART_BYTES + 5]) {
    it(`gives back an object of ${size} bytes, whole and by range`, async () => {
      const bytes = randomBytes(size);
      const key = `sizes/${keyPart('é%2F..'.repeat(36))}/${size}`;
      await storeOf().put(key, [bytes.subarray(0, 1000), bytes.subarray(1000)]);
      assert((await storeOf().read(key)).equals(bytes));
      const at = size >> 1;
      assert((await storeOf().read(key, { at, sizeBytes: size - at })).equals(bytes.subarray(at)));
    });
  }

  it('tells a missing object from one that is too short, and names both', async () => {
    await storeOf().put('short/a', [Buffer.from('abc')]);
    await assert.rejects(storeOf().read('short/b'), { code: 'missing', key: 'short/b' });
    for (const at of [1, 10]) {
      await assert.rejects(storeOf().read('short/a', { at, sizeBytes: 5 }), { code: 'damaged', key: 'short/a' });
    }
  });

  it('leaves no object when its content fails partway', async () => {
    const failure = new Error('the ledger has gone');
    function* content() {
      yield Buffer.alloc(PART_BYTES + 1);
      throw failure;
    }
    await assert.rejects(storeOf().put('failed/a', content()), failure);
    assert.deepEqual(await keysIn('failed/'), []);
  });

  it('lists and removes one folder, and not its namesakes', async () => {
    for (const key of ['list/a/2/x', 'list/a/1/y', 'list/a/1/x', 'list/ab/1'])
      await storeOf().put(key, [Buffer.from(key)]);
    assert.deepEqual(await keysIn('list/a/'), ['list/a/1/x', 'list/a/1/y', 'list/a/2/x']);
    await removeFolder(storeOf(), 'list/a/');
    await storeOf().remove('list/a/1/x');
    assert.deepEqual(await collect(storeOf().list('list/')), [{ key: 'list/ab/1', sizeBytes: 9 }]);
  });
}

describe('the folder store', () => {
  const shared = new FolderStore(temporaryFolder());
  keepsTheContract(() => shared);

  it('shows no object under its key until it is whole', async () => {
    async function* content() {
      yield Buffer.from('first');
      await assert.rejects(shared.read('whole/a'), { code: 'missing' });
      yield Buffer.from(' second');
    }
    await shared.put('whole/a', content());
    assert.equal(String(await shared.read('whole/a')), 'first second');
  });

  it('leaves no empty folders, even while others are written to', async () => {
    const folder = temporaryFolder();
    const store = new FolderStore(folder);
    const churn = async (name: string) => {
      for (let round = 0; round < 20; round++) {
        await store.put(`a/b/${name}/x`, [Buffer.from(name)]);
        await store.remove(`a/b/${name}/x`);
      }
    };
    await Promise.all(['1', '2', '3'].map(churn));
    assert.deepEqual(readdirSync(folder), []);
  });

  it('refuses a key that leads out of it', () => assert.rejects(shared.read('a/../../b'), /leads out of the bucket/));

  it('says in one line that a file is no folder', async () => {
    const file = path.join(temporaryFolder(), 'file');
    writeFileSync(file, '');
    await assert.rejects(new FolderStore(file).check(), {
      name: 'SetupError',
      message: /^cannot use .*file as the bucket: .*$/,
    });
  });
});

describe('the S3 store', () => {
  const s3 = useS3();
  let proxy: Awaited<ReturnType<typeof startS3Proxy>>;
  let store: S3Store;
  beforeEach(async () => {
    proxy = await startS3Proxy(s3().endpoint);
    store = new S3Store({ bucket: s3().bucket, endpoint: proxy.endpoint });
  });
  afterEach(async () => {
    await store.close();
    await proxy.stop();
  });
  keepsTheContract(() => store);

  it('sends a large object in parts while it is still being made, and aborts the upload if that fails', async () => {
    const partsSent = () => proxy.requests.filter((line) => line.includes('partNumber=')).length;
    function* content() {
      for (let made = 0; made < 4; made++) {
        assert(partsSent() >= made - 1, 'parts are piling up');
        yield Buffer.alloc(PART_BYTES);
      }
      throw new Error('the ledger has gone');
    }
    await assert.rejects(store.put('parts/a', content()), /the ledger has gone/);
    assert.match(proxy.requests.at(-1) ?? '', /^DELETE .*uploadId=/);
  });

  for (const fault of ['reset', 'resetInBody', 'shortBody', 'slowDown'] as const) {
    it(`reads through the fault "${fault}"`, async () => {
      const bytes = randomBytes(100_000);
      await store.put(`faults/${fault}`, [bytes]);
      proxy.faults.push(fault, fault);
      assert((await store.read(`faults/${fault}`, { at: 10, sizeBytes: 90_000 })).equals(bytes.subarray(10, 90_010)));
      assert.deepEqual(proxy.faults, []);
    });
  }

  it('gives up on a body that is always short, and names the object', async () => {
    await store.put('faults/always', [Buffer.alloc(100)]);
    proxy.faults.push(...Array<'shortBody'>(10).fill('shortBody'));
    const failure = { code: 'unavailable', message: /faults\/always.*50 of 100 bytes/ };
    await assert.rejects(store.read('faults/always', { at: 0, sizeBytes: 100 }), failure);
  });

  it('fails a stalled read when it is closed', async () => {
    await store.put('faults/stalled', [Buffer.alloc(100)]);
    proxy.faults.push('stallInBody');
    const failure = { code: 'unavailable', message: /faults\/stalled.*aborted/ };
    const reading = assert.rejects(store.read('faults/stalled'), failure);
    await eventually(() => {
      assert.deepEqual(proxy.faults, []);
    });
    await store.close();
    await reading;
  });

  it('lists past the first page', async () => {
    const keys = Array.from({ length: 1010 }, (_, index) => `many/${1000 + index}`);
    const direct = new S3Store(s3());
    for (let at = 0; at < keys.length; at += 10) {
      await Promise.all(keys.slice(at, at + 10).map((key) => direct.put(key, [Buffer.from('x')])));
    }
    await direct.close();
    assert.deepEqual(
      (await collect(store.list('many/'))).map(({ key }) => key),
      keys,
    );
  });
});
