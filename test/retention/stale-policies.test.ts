import assert from 'node:assert/strict';
import { DEFAULT_POLICIES } from '../../lib/metadata/policies.js';
import { writeSetting } from '../../lib/metadata/settings.js';
import { eventually } from '../support/eventually.js';
import { owed } from '../support/messages.js';
import { KEEP_NOTHING, MINUTE_MS, passTime, Scene } from './scene.js';

describe('a broker whose copy of the settings lags', () => {
  let scene: Scene;

  before(async () => {
    scene = await Scene.start();
    scene.isWatchStalled = true;
  });
  beforeEach(() => scene.nextTopic());
  after(() => scene.stop());

  /** Leaves two loaded topics, of which the second is the scene's. It is reviewed after the first, which it returns. */
  async function fillTwoTopics(isSubscribed: boolean) {
    const first = scene.topic;
    for (const topic of [first, `${first}-control`]) {
      scene.topic = topic;
      if (isSubscribed) await scene.createSubscription();
      await scene.sendSegments(['a']);
    }
    passTime(2 * MINUTE_MS);
    for (const topic of [first, scene.topic]) await scene.admin.stats(topic);
    return first;
  }

  function exempt(topic: string) {
    return writeSetting(scene.region, 'topics', topic, () => ({ ...DEFAULT_POLICIES }));
  }

  it('removes nothing from a topic that has been given a policy of its own', async () => {
    const exempted = await fillTwoTopics(false);
    await exempt(exempted);
    await scene.setPolicy('retention', KEEP_NOTHING);
    await scene.hasGaps([[0, 1]]);
    await scene.admin.write('POST', `persistent/${exempted}/trim`);
    assert.deepEqual(await scene.gaps(exempted), []);
  });

  for (const [policy, value] of [
    ['messageTTL', 60],
    ['backlogQuota', { limitSize: 1, policy: 'consumer_backlog_eviction' }],
    ['backlogQuota?backlogQuotaType=message_age', { limitTime: 60, policy: 'consumer_backlog_eviction' }],
  ] as const) {
    it(`gives up nothing under a ${policy} that a topic is exempt from`, async () => {
      const exempted = await fillTwoTopics(true);
      await exempt(exempted);
      await scene.setPolicy(policy, value);
      await eventually(async () => {
        assert.equal(await scene.backlog(), 0);
      });
      await scene.admin.write('POST', `persistent/${exempted}/trim`);
      assert.deepEqual(await owed(scene.client, exempted, 's'), ['a']);
    });
  }

  it('keeps what a region that has just been added lacks', async () => {
    await scene.sendSegments(['a']);
    passTime(2 * MINUTE_MS);
    await scene.stats();
    await writeSetting(scene.region, 'namespaces', scene.namespace, () => ({ replicationClusters: ['east', 'west'] }));
    await scene.post('retention', KEEP_NOTHING);
    await scene.post('trim');
    assert.deepEqual(await scene.gaps(), []);
  });

  it('trims on request by a policy that was set through another broker', async () => {
    await scene.sendSegments(['a']);
    await writeSetting(scene.region, 'topics', scene.topic, () => ({ retention: { minutes: 0, megabytes: 0 } }));
    await scene.post('trim');
    assert.deepEqual(await scene.gaps(), [[0, 1]]);
  });
});
