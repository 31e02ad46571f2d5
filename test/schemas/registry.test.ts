import assert from 'node:assert/strict';
import type { SchemaBody } from '../../proto/generated/geminga/SchemaBody.js';
import { TopicName } from '../../lib/log/names.js';
import { regionPrefix } from '../../lib/metadata/region.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { SchemaRegistry, VERSIONS_MAX } from '../../services/broker/schemas/schema-registry.js';
import { RawClient } from '../broker/raw-client.js';
import { TestRegion, type TestBroker } from '../support/test-region.js';
import { body, field, order, record, uploadOf } from './bodies.js';

describe('the schema registry', () => {
  let region: TestRegion;
  let broker: TestBroker;
  let raw: RawClient;
  let topic = '';
  let ids = 0;

  before(async () => {
    region = await TestRegion.start();
    broker = await region.startBroker();
    raw = await RawClient.open(broker.serviceUrl);
  });
  beforeEach(() => (topic = `public/default/topic-${ids++}`));
  after(() => region.stop());

  const named = (schema: SchemaBody) => ({ name: '', ...schema });
  const producer = (schema?: SchemaBody) => ({
    producer: { topic, producerId: ids++, requestId: 1, schema: schema && named(schema) },
  });
  const subscribe = (schema: SchemaBody) =>
    ({
      subscribe: {
        topic,
        subscription: `s${ids}`,
        type: 'Exclusive',
        durable: false,
        consumerId: ids++,
        requestId: 1,
        schema: named(schema),
      },
    }) as const;
  const getSchema = (schemaVersion?: Buffer) =>
    raw.ask({ getSchema: { requestId: 1, topic, schemaVersion } }, 'getSchemaResponse');
  const storedKeys = async (path = topic) => {
    const prefix = `${regionPrefix('east')}schema`;
    return (await region.region.store.page(prefix, prefix, 10_000)).items.filter(({ key }) => key.includes(path));
  };

  it('gives a producer a version for each of its schemas, and a consumer the schema of each version', async () => {
    assert.equal((await getSchema()).error, 'TopicNotFound');
    const register = (schema: SchemaBody) =>
      raw.ask({ getOrCreateSchema: { requestId: 1, topic, schema: named(schema) } }, 'getOrCreateSchemaResponse');
    const first = await raw.ask(producer(order('a')), 'producerSuccess');
    const second = await register(order('b'));
    assert.deepEqual((await getSchema(first.schemaVersion)).schema?.data, order('a').data);
    assert.deepEqual((await getSchema()).schemaVersion, second.schemaVersion);
    assert.deepEqual((await getSchema(Buffer.alloc(8))).schemaVersion, first.schemaVersion);
    assert.equal((await getSchema(Buffer.alloc(8, 0x11))).error, 'TopicNotFound');
    assert.match((await getSchema(Buffer.alloc(3))).message, /has 8 bytes, not 3/);
    const plain = await register(body('NONE'));
    assert.deepEqual([plain.message, plain.schemaVersion.length], ['', 0]);
    const refused = await register(body('STRING'));
    assert.equal(refused.error, 'IncompatibleSchema');
    assert.match(
      refused.message,
      /under FULL, the schema conflicts with version 1 of .*: its type is STRING, not AVRO/,
    );
  });

  it('lets a consumer bring the first schema past one that takes any', async () => {
    await raw.ask(subscribe(body('AUTO_CONSUME')), 'success');
    assert.deepEqual(await storedKeys(), []);
    await raw.ask(subscribe(order('a')), 'success');
    assert.deepEqual((await getSchema()).schema?.data, order('a').data);
  });

  it('takes one of several rival schemas that brokers register at once, and every one of several compatible ones', async () => {
    const race = async (name: TopicName, bodies: SchemaBody[]) => {
      const outcomes = await Promise.allSettled(
        bodies.map((one, index) => new SchemaRegistry(region.region).register(name.partitionName(index), one, 'FULL')),
      );
      const listed = await new SchemaRegistry(region.region).list(name);
      return [outcomes.filter(({ status }) => status === 'fulfilled').length, listed.length];
    };
    const rivals = ['a', 'b', 'c'].map((name) => body('AVRO', record('Order', field(name))));
    assert.deepEqual(await race(TopicName.parse(topic), rivals), [1, 1]);
    const friends = ['a', 'b', 'a', 'c'].map((name) => order(name));
    assert.deepEqual(await race(TopicName.parse(`${topic}-friends`), friends), [4, 3]);
  });

  it('bounds the number of versions, and leaves no key of them when the topic is deleted', async () => {
    await broker.admin.write('PUT', `persistent/${topic}`);
    const registry = new SchemaRegistry(region.region);
    const register = (index: number) =>
      registry.register(TopicName.parse(topic), order(`f${index}`), 'ALWAYS_COMPATIBLE');
    const entries = Array.from({ length: 400 }, (_, version) => ({ version, region: 'west', timeMs: 1, sizeBytes: 1 }));
    await registry.store.rewrite(topic, (current) => ({ history: { ...current, entries } }));
    for (let index = entries.length; index < VERSIONS_MAX; index++) await register(index);
    await assert.rejects(register(VERSIONS_MAX), /at most 500 schemas/);
    await register(entries.length);
    await broker.admin.write('DELETE', `persistent/${topic}`);
    assert.deepEqual(await storedKeys(), []);
  });

  it('stores large schemas in small values, up to a bound on their sum', async () => {
    const large = (index: number) => uploadOf(order(`f${index}`, 'é'.repeat(250_000)));
    const path = `schemas/${topic}/schema`;
    for (let index = 0; index < 16; index++)
      assert.equal((await broker.admin.request('POST', path, large(index))).status, 200);
    await broker.admin.refuses(409, /8388608 bytes in all/, 'POST', path, large(16));
    assert.equal((await broker.admin.get<{ data: string }>(`${path}/3`)).data, large(3).schema);
    assert((await storedKeys()).every(({ value }) => value.length < 25_000));
    assert.deepEqual((await broker.admin.request('DELETE', path)).body, { version: 16 });
    assert.equal((await storedKeys()).length, 1);
  });

  it('deletes with a namespace the schemas that had no topic', async () => {
    await broker.admin.write('PUT', 'namespaces/public/brief');
    await broker.admin.request('POST', 'schemas/public/brief/t/schema', uploadOf(order('a')));
    assert.equal((await storedKeys('public/brief')).length, 2);
    await broker.admin.write('DELETE', 'namespaces/public/brief');
    assert.deepEqual(await storedKeys('public/brief'), []);
    await broker.admin.refuses(404, /does not exist/, 'POST', 'schemas/public/brief/t/schema', uploadOf(order('a')));
  });

  async function withStore(overrides: object, work: () => Promise<void>) {
    const { store } = region.region;
    Object.assign(store, overrides);
    try {
      await work();
    } finally {
      for (const name of Object.keys(overrides)) Reflect.deleteProperty(store, name);
    }
  }

  it('costs a producer of plain bytes no read, and one whose schema is known a single read', async () => {
    await raw.ask(producer(order('a')), 'producerSuccess');
    const { store } = region.region;
    const [get, page] = [store.get.bind(store), store.page.bind(store)];
    const keys: string[] = [];
    const counted = {
      get: (key: string) => (keys.push(key), get(key)),
      page: (prefix: string, from: string, limit: number) => (keys.push(prefix), page(prefix, from, limit)),
    };
    await withStore(counted, async () => {
      await raw.ask(producer(), 'producerSuccess');
      await raw.ask(producer(order('a')), 'producerSuccess');
    });
    assert.equal(keys.filter((key) => key.includes('/schema')).length, 1);
  });

  it("takes an open topic's clients while the store is down, and has a new schema wait", async () => {
    const { schemaVersion } = await raw.ask(producer(order('a')), 'producerSuccess');
    const down = () => Promise.reject(new MetadataUnavailableError('down'));
    await withStore({ get: down, page: down, transact: down }, async () => {
      assert.deepEqual((await raw.ask(producer(order('a')), 'producerSuccess')).schemaVersion, schemaVersion);
      await raw.ask(producer(), 'producerSuccess');
      await raw.ask(subscribe(order('b')), 'success');
      assert.equal((await raw.ask(subscribe(body('STRING')), 'error')).error, 'IncompatibleSchema');
      assert.deepEqual((await getSchema(schemaVersion)).schema?.data, order('a').data);
      assert.equal((await raw.ask(producer(order('b')), 'error')).error, 'ServiceNotReady');
    });
    await raw.ask(producer(order('b')), 'producerSuccess');
  });
});
