import assert from 'node:assert/strict';
import { SchemaStore } from '../../lib/metadata/schema-store.js';
import { TOMBSTONE_GRACE_MS } from '../../lib/metadata/setting-record.js';
import { rewriteSetting } from '../../lib/metadata/settings.js';
import { body, order, uploadOf } from '../schemas/bodies.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, sendAll } from '../support/messages.js';
import { Regions, type Side } from '../support/peering.js';

describe('deleting a replicated topic', () => {
  let regions: Regions;
  let east: Side, west: Side, north: Side;
  let topic = '';
  let topics = 0;

  before(async () => {
    regions = await Regions.start(['east', 'west', 'north']);
    [east, west, north] = ['east', 'west', 'north'].map((name) => regions.get(name)) as [Side, Side, Side];
  });
  beforeEach(() => (topic = `acme/geo/t${topics++}.`));
  afterEach(() => {
    regions.heal();
  });
  after(() => regions.stop());

  const remove = ({ admin }: Side, suffix = '') => admin.write('DELETE', `persistent/${topic}${suffix}`);
  const subscribe = ({ admin }: Side, name: string) =>
    admin.write('PUT', `persistent/${topic}/subscription/${name}`, { ledgerId: -1, entryId: -1 });

  async function upload({ admin }: Side, schema = order('a')) {
    assert.equal((await admin.request('POST', `schemas/${topic}/schema`, uploadOf(schema))).status, 200);
  }

  async function schemasIn({ admin }: Side) {
    const { getSchemaResponses } = await admin.get<{ getSchemaResponses: { data: string }[] }>(
      `schemas/${topic}/schemas`,
    );
    return getSchemaResponses.map(({ data }) => data);
  }

  async function listedIn({ admin }: Side) {
    const names = await admin.get<string[]>(`persistent/${topic.slice(0, topic.lastIndexOf('/'))}`);
    return names.filter((name) => name.includes(topic));
  }

  /** Resolves once each of the sides knows that all of them have applied the deletion. */
  const applied = (sides = regions.all, path = topic) =>
    eventually(async () => {
      for (const { region } of sides) {
        const fields = (await region.region.settings.get(`deletions/${path}`))?.value.fields ?? [];
        const stamps = fields.filter(({ name }) => name.startsWith('by ')).map(({ json }) => /\d+/.exec(json)?.[0]);
        for (const { name } of sides) {
          assert.equal(fields.find((field) => field.name === `seen ${name}`)?.json, `[${stamps.join()}]`);
        }
      }
    });

  it('removes it everywhere with its subscriptions, policies and schemas, in a region that was down too', async () => {
    await sendAll(east.client, topic, ['e']);
    await sendAll(west.client, topic, ['w']);
    await subscribe(north, 's');
    await upload(east);
    await east.admin.write('POST', `persistent/${topic}/ackTimeoutMs`, 5000);
    await regions.caughtUp(topic);
    await eventually(async () => {
      assert.equal(await north.admin.get(`persistent/${topic}/ackTimeoutMs`), 5000);
      assert.equal((await schemasIn(north)).length, 1);
    });
    regions.isolate(north);
    await remove(east);
    assert.deepEqual(await listedIn(east), []);
    await applied([east, west]);
    assert.deepEqual(await readAll(north.client, topic).then((all) => all.sort()), ['e', 'w']);
    regions.heal();
    await applied();
    for (const side of regions.all) {
      assert.deepEqual(await listedIn(side), []);
      await eventually(async () => {
        assert.deepEqual(await schemasIn(side), []);
      });
    }
    await north.admin.write('PUT', `persistent/${topic}`);
    await regions.caughtUp(topic);
    for (const { admin } of regions.all) {
      assert.deepEqual(await admin.get(`persistent/${topic}/subscriptions`), []);
      assert.equal(await admin.get(`persistent/${topic}/ackTimeoutMs`), '');
    }
  });

  it('lets the name be used again at once, and mixes nothing of the old topic into the new', async () => {
    await sendAll(west.client, topic, ['old']);
    await subscribe(west, 'old');
    await upload(west);
    await regions.caughtUp(topic);
    await eventually(async () => {
      assert.equal((await schemasIn(east)).length, 1);
    });
    regions.isolate(north);
    for (const round of [1, 2]) {
      await remove(east);
      await east.admin.write('PUT', `persistent/${topic}`);
      await subscribe(east, `new${round}`);
      await upload(east, body('STRING'));
      await sendAll(east.client, topic, [`new${round}`]);
    }
    regions.heal();
    await applied();
    await regions.caughtUp(topic);
    for (const side of regions.all) {
      assert.deepEqual(await readAll(side.client, topic), ['new2']);
      assert.deepEqual(await side.admin.get(`persistent/${topic}/subscriptions`), ['new2']);
      await eventually(async () => {
        assert.deepEqual(await schemasIn(side), ['']);
      });
    }
  });

  it('keeps the messages that the deleter had not seen, with their acks, schemas and policies', async () => {
    await sendAll(east.client, topic, ['e0']);
    await sendAll(west.client, topic, ['w0']);
    await subscribe(east, 's');
    await upload(east);
    await east.admin.write('POST', `persistent/${topic}/ackTimeoutMs`, 60_000);
    await regions.caughtUp(topic);
    await eventually(async () => {
      assert.equal(await west.admin.get(`persistent/${topic}/ackTimeoutMs`), 60_000);
      assert.equal((await schemasIn(west)).length, 1);
    });
    regions.isolate(west);
    await sendAll(west.client, topic, numbered(3, 'w', 1));
    const consumer = await west.client.subscribe({ topic, subscription: 's' });
    for (const message of await receiveMany(consumer, 5))
      if (String(message.data) === 'w2') await consumer.ack(message);
    await consumer.close();
    await remove(east);
    await applied([east, north]);
    regions.heal();
    await applied();
    await regions.caughtUp(topic);
    for (const side of regions.all) {
      assert.deepEqual(await readAll(side.client, topic), ['w1', 'w2', 'w3']);
      await eventually(async () => {
        assert.deepEqual(await schemasIn(side), [order('a').data.toString()]);
        assert.equal(await side.admin.get(`persistent/${topic}/ackTimeoutMs`), 60_000);
      });
    }
    assert.deepEqual(await owed(north.client, topic, 's'), ['w1', 'w3']);
  });

  it('keeps a regional subscription regional in the region whose messages outlive it', async () => {
    const status = `persistent/${topic}/subscription/s/replicatedSubscriptionStatus`;
    await sendAll(east.client, topic, ['seen']);
    await subscribe(east, 's');
    await regions.caughtUp(topic);
    await west.admin.write('POST', status, false);
    regions.isolate(west);
    await sendAll(west.client, topic, ['unseen']);
    await west.admin.write('POST', `persistent/${topic}/subscription/s/skip_all`);
    await remove(east);
    await east.admin.write('PUT', `persistent/${topic}`);
    await subscribe(east, 's');
    regions.heal();
    await applied();
    await regions.caughtUp(topic);
    assert.deepEqual(Object.values(await west.admin.get<Record<string, boolean>>(status)), [false]);
    assert.deepEqual(await owed(east.client, topic, 's'), ['unseen']);
  });

  it('removes what either had seen when two regions delete it at once', async () => {
    await sendAll(east.client, topic, ['all']);
    await regions.caughtUp(topic);
    regions.cut(east, west);
    regions.cut(west, east);
    await sendAll(east.client, topic, ['e']);
    await sendAll(west.client, topic, ['w']);
    await eventually(async () => {
      assert.equal((await readAll(north.client, topic)).length, 3);
    });
    regions.isolate(north);
    await Promise.all([remove(east), remove(west)]);
    regions.heal();
    await eventually(async () => {
      for (const side of regions.all) assert.deepEqual(await listedIn(side), []);
    });
  });

  it('leaves every region the same unbroken tail of a producer that goes on sending in another', async () => {
    await east.admin.write('PUT', `persistent/${topic}`);
    const producer = await west.client.createProducer({ topic });
    const stopping = new AbortController();
    let sent = 0;
    const sending = (async () => {
      for (; !stopping.signal.aborted; sent++) await producer.send({ data: `m${sent}` });
      await producer.send({ data: `m${sent++}` });
    })();
    try {
      for (const deleter of [east, north]) {
        await eventually(async () => {
          assert((await deleter.admin.internalStats(topic)).numberOfEntries > 0);
        });
        await remove(deleter, '?force=true');
        await applied();
      }
    } finally {
      stopping.abort();
      await sending;
    }
    await producer.close();
    await regions.caughtUp(topic);
    const tail = await readAll(west.client, topic);
    assert(tail.length > 0 && tail.length < sent);
    assert.deepEqual(tail, numbered(tail.length, 'm', sent - tail.length));
    for (const { client } of [east, north]) assert.deepEqual(await readAll(client, topic), tail);
  });

  it('takes all partitions and the count, and the name can have fewer at once', async () => {
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 3);
    const partitions = [0, 1, 2].map((index) => `${topic}-partition-${index}`);
    await sendAll(east.client, topic, numbered(6));
    await upload(east);
    for (const partition of partitions) await regions.caughtUp(partition);
    await eventually(async () => {
      assert.equal((await schemasIn(west)).length, 1);
    });
    regions.isolate(north);
    await remove(west, '/partitions');
    await west.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    await sendAll(west.client, topic, ['new']);
    regions.heal();
    for (const partition of partitions) await applied(regions.all, partition);
    await regions.caughtUp(`${topic}-partition-0`);
    for (const side of regions.all) {
      await eventually(async () => {
        assert.deepEqual(await side.admin.get(`persistent/${topic}/partitions`), { partitions: 1 });
        assert.deepEqual(await schemasIn(side), []);
      });
      assert.deepEqual(await listedIn(side), [`persistent://${topic}-partition-0`]);
      assert.deepEqual(await readAll(side.client, `${topic}-partition-0`), ['new']);
    }
  });

  it('brings the count back for a partition whose messages outlive it', async () => {
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 2);
    const last = `${topic}-partition-1`;
    await sendAll(east.client, last, ['seen']);
    await regions.caughtUp(last);
    regions.isolate(west);
    await sendAll(west.client, last, ['unseen']);
    await remove(east, '/partitions');
    regions.heal();
    await applied(regions.all, last);
    await regions.caughtUp(last);
    await eventually(async () => {
      assert.deepEqual(await east.admin.get(`persistent/${topic}/partitions`), { partitions: 2 });
    });
    assert.deepEqual(await readAll(east.client, last), ['unseen']);
  });

  it('never lets out the messages of a topic that is kept at home, when another region deletes it', async () => {
    await west.admin.write('PUT', `persistent/${topic}`);
    await west.admin.write('POST', `persistent/${topic}/replication`, ['west']);
    await sendAll(west.client, topic, ['private']);
    await eventually(async () => {
      assert(await east.region.region.settings.get(`topics/${topic}`));
    });
    await regions.caughtUp(topic);
    await remove(east);
    await applied();
    await regions.caughtUp(topic);
    assert.deepEqual(await west.admin.get(`persistent/${topic}/replication`), ['west']);
    assert.deepEqual(await readAll(west.client, topic), ['private']);
    assert.deepEqual(await readAll(east.client, topic), []);
  });

  it('goes by the regions that a topic of a local namespace has at the time', async () => {
    await east.admin.write('PUT', 'namespaces/acme/mine');
    for (const name of ['shared', 'unshared']) {
      topic = `acme/mine/${name}`;
      await sendAll(east.client, topic, [name]);
      await east.admin.write('POST', `persistent/${topic}/replication`, ['east', 'west']);
      await regions.caughtUp(topic, [east, west]);
    }
    await east.admin.write('DELETE', `persistent/${topic}/replication`);
    await eventually(async () => {
      assert.deepEqual((await west.admin.stats(topic)).replication, {});
    });
    await remove(east);
    topic = 'acme/mine/shared';
    await remove(east);
    await applied([east, west]);
    assert.deepEqual(await east.admin.get('persistent/acme/mine'), []);
    assert.deepEqual(await west.admin.get('persistent/acme/mine'), ['persistent://acme/mine/unshared']);
  });

  it('goes on where a failed write left it, and copies no message twice', async () => {
    const { store } = west.region.region;
    const transact = store.transact.bind(store);
    await sendAll(east.client, topic, ['seen']);
    await subscribe(east, 's');
    await regions.caughtUp(topic);
    regions.isolate(west);
    await sendAll(west.client, topic, numbered(3));
    await remove(east);
    // Each change to the topic's record fails once: as the new life begins, and as the old one ends.
    const refused = new Set<string>();
    store.transact = (transaction) => {
      const put = transaction.puts?.find(({ key }) => key === west.region.region.topics.key(topic));
      const step = put && `${west.region.region.topics.decode({ ...put, revision: 0 }).value.rebirth?.predecessor}`;
      if (!step || refused.has(step)) return transact(transaction);
      refused.add(step);
      return Promise.resolve(undefined);
    };
    try {
      regions.heal();
      await applied();
    } finally {
      store.transact = transact;
    }
    assert.equal(refused.size, 2);
    await regions.caughtUp(topic);
    assert.deepEqual(await owed(east.client, topic, 's'), numbered(3));
  });

  it('can be followed by its namespace and tenant, and in the end leaves no key in any region', async () => {
    await east.admin.write('PUT', 'tenants/passing', { allowedClusters: ['east', 'west', 'north'] });
    await regions.createNamespace('passing/ns', ['east', 'west', 'north']);
    topic = 'passing/ns/t';
    await east.admin.write('PUT', `persistent/${topic}/partitions`, 1);
    await sendAll(east.client, topic, ['gone']);
    await upload(east);
    await east.admin.write('POST', `persistent/${topic}/ackTimeoutMs`, 5000);
    await regions.caughtUp(`${topic}-partition-0`);
    regions.isolate(north);
    await east.admin.refuses(409, /still has topics/, 'DELETE', 'namespaces/passing/ns');
    await remove(east, '/partitions');
    await east.admin.write('DELETE', 'namespaces/passing/ns');
    await east.admin.write('DELETE', 'tenants/passing');
    const rowsIn = async ({ region }: Side) =>
      (await region.region.settings.list()).filter(({ name }) => name.includes('passing'));
    const seenBy = (sides: readonly Side[]) =>
      eventually(async () => {
        for (const side of sides) {
          const rows = await rowsIn(side);
          assert.equal(rows.length, 5);
          for (const { name, value } of rows) {
            assert.equal(value.fields.filter((field) => field.name.startsWith('seen ')).length, sides.length, name);
          }
        }
      });
    await seenBy([east, west]);
    regions.heal();
    await seenBy(regions.all);
    for (const { admin } of regions.all) await admin.refuses(404, /does not exist/, 'GET', 'tenants/passing');

    // As if the time had passed. The regions are cut off, since the real times would win a merge.
    for (const side of regions.all) regions.isolate(side);
    for (const side of regions.all) {
      for (const { name } of await rowsIn(side)) {
        await rewriteSetting(side.region.region, name, ({ fields, audience }) => ({
          audience,
          // The time of a setting's deletion is what the regions have seen.
          fields: fields.map((field) => ({
            ...field,
            timeMs: field.timeMs - 2 * TOMBSTONE_GRACE_MS,
            json: field.json.replace(/^\[(\d{13})]$/, (_, timeMs) => `[${Number(timeMs) - 2 * TOMBSTONE_GRACE_MS}]`),
          })),
        }));
      }
    }
    for (const side of regions.all) {
      await eventually(async () => {
        assert.deepEqual(await rowsIn(side), []);
      });
      assert.deepEqual(await side.region.region.topics.list('passing/'), []);
      assert.deepEqual(await new SchemaStore(side.region.region).histories.list('passing/'), []);
    }
  });

  it('keeps a namespace that still has a topic in another region', async () => {
    await regions.createNamespace('acme/contested', ['east', 'west']);
    regions.isolate(west);
    await sendAll(west.client, 'acme/contested/t', ['kept']);
    await east.admin.write('DELETE', 'namespaces/acme/contested');
    regions.heal();
    await regions.caughtUp('acme/contested/t', [east, west]);
    assert.deepEqual(await readAll(east.client, 'acme/contested/t'), ['kept']);
  });
});
