import assert from 'node:assert/strict';
import { AUDIT_TOPIC } from '../../lib/log/names.js';
import { writeSetting } from '../../lib/metadata/settings.js';
import { eventually } from '../support/eventually.js';
import { KEEP_NOTHING, MINUTE_MS, passTime, Scene } from './scene.js';

const HOUR_MS = 60 * MINUTE_MS;

describe('the policies of idle topics', () => {
  let scene: Scene;

  beforeEach(async () => {
    scene = await Scene.start();
    await scene.nextTopic();
  });
  afterEach(() => scene.stop());

  /** The audit trail's topic gets one too, once time has passed. */
  const usersAlarms = async (table: 'alarms' | 'alarmsByTime') =>
    (await scene.region[table].list()).filter(({ value }) => value.topic !== AUDIT_TOPIC.full);

  it('expire, evict and trim when their time comes, after a restart, and then leave no alarm', async () => {
    const topics: string[] = [];
    const eviction = { limitTime: 3600, policy: 'consumer_backlog_eviction' };
    for (const [policy, value] of [
      ['messageTTL', 3600],
      ['backlogQuota?backlogQuotaType=message_age', eviction],
    ] as const) {
      await scene.nextTopic();
      await scene.setPolicy('retention', KEEP_NOTHING);
      await scene.setPolicy(policy, value);
      await scene.createSubscription();
      await scene.send('a', 'b');
      await scene.post('trim');
      topics.push(scene.topic);
    }
    await scene.broker.stop();
    await scene.startBroker();
    passTime(1.1 * HOUR_MS);
    for (const topic of topics) await scene.hasGaps([[0, 2]], topic);
    await eventually(async () => {
      assert.deepEqual([await usersAlarms('alarms'), await usersAlarms('alarmsByTime')], [[], []]);
    });
  });

  it('let a topic be unloaded while its backlog is still expiring', async () => {
    await scene.setPolicy('messageTTL', 3600);
    await scene.createSubscription();
    const producer = await scene.client.createProducer({ topic: scene.topic, batching: false });
    const firstMs = Date.now();
    for (let sent = 0; sent < 100; sent++) {
      await producer.send({ data: 'a' });
      passTime(1000);
    }
    await producer.close();
    passTime(firstMs + HOUR_MS - Date.now());
    await eventually(async () => {
      assert(((await scene.alarm())?.value.dueAtMs ?? 0) > Date.now() + MINUTE_MS);
    });
  });

  it('are taken up for a topic that was loaded when its broker died', async () => {
    await scene.setPolicy('retention', { retentionTimeInMinutes: 60, retentionSizeInMB: -1 });
    await scene.send('a');
    await eventually(async () => {
      assert.equal((await scene.region.policySurveys.list()).length, 1);
    });
    await scene.killBroker();
    await scene.startBroker();
    await eventually(async () => {
      const waitMs = ((await scene.alarm())?.value.dueAtMs ?? 0) - Date.now();
      assert(waitMs > 0.9 * HOUR_MS && waitMs <= HOUR_MS, String(waitMs));
    });
    assert.equal((await scene.region.alarmsByTime.list()).length, 1);
  });

  it('apply when they are set later, with no broker running, and load only the topics that have something due', async () => {
    const { namespace, topic: old } = scene;
    await scene.sendSegments(['old']);
    passTime(2 * HOUR_MS);
    const young = (scene.topic = `${namespace}/young`);
    await scene.sendSegments(['young']);
    await scene.admin.write('PUT', `persistent/${namespace}/empty`);
    await scene.broker.stop();
    await writeSetting(scene.region, 'namespaces', namespace, () => ({ retention: { minutes: 60, megabytes: 100 } }));
    const alarmed: string[] = [];
    scene.beforeWrite = ({ puts = [] }) => {
      const alarm = puts.find(({ key }) => key.startsWith(scene.region.alarms.prefix));
      const { topic, dueAtMs } = alarm ? scene.region.alarms.decode({ ...alarm, revision: 0 }).value : {};
      if (topic && topic !== AUDIT_TOPIC.full)
        alarmed.push(`${topic.slice(topic.lastIndexOf('/') + 1)} ${dueAtMs === 0 ? 'loaded' : 'set'}`);
    };
    await scene.startBroker();
    await scene.hasGaps([[0, 1]], old);
    assert.deepEqual(alarmed.sort(), ['t loaded', 't set', 'young set']);
    assert.deepEqual(await scene.gaps(young), []);
  });

  it('leave no alarm for a topic that is deleted while a new policy reaches it', async () => {
    const { namespace, topic, region } = scene;
    await scene.sendSegments(['a']);
    await scene.admin.write('PUT', `persistent/${topic}/unload`);
    const transact = region.store.transact.bind(region.store);
    let deleting: Promise<void> | undefined;
    let hasWritten = false;
    region.store.transact = async (transaction) => {
      if (deleting || !transaction.puts?.some(({ key }) => key.startsWith(region.alarms.prefix))) {
        return transact(transaction);
      }
      await (deleting = scene.admin.write('DELETE', `persistent/${topic}?force=true`));
      return transact(transaction).finally(() => (hasWritten = true));
    };
    await writeSetting(region, 'namespaces', namespace, () => ({ retention: { minutes: 60, megabytes: 100 } }));
    await eventually(async () => {
      assert(hasWritten);
      assert.deepEqual(await usersAlarms('alarmsByTime'), []);
    });
  });

  it("follow a partitioned topic's own policy, and end with the topic", async () => {
    await scene.admin.write('PUT', `persistent/${scene.topic}/partitions`, 1);
    await scene.sendSegments(['a']);
    await scene.post('retention', { retentionTimeInMinutes: 60, retentionSizeInMB: -1 });
    await eventually(async () => {
      assert(await scene.alarm(`${scene.topic}-partition-0`));
    });
    await scene.admin.write('DELETE', `persistent/${scene.topic}/partitions`);
    passTime(2 * HOUR_MS);
    await eventually(async () => {
      assert.deepEqual(await usersAlarms('alarmsByTime'), []);
    });
  });
});
