import assert from 'node:assert/strict';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { numbered, owed, readAll, receiveMany, texts } from '../support/messages.js';
import { MINUTE_MS, passTime, Scene } from './scene.js';

const KILOBYTE = 'x'.repeat(1000);
const BY_AGE = 'backlogQuota?backlogQuotaType=message_age';

describe('TTL and backlog quotas', () => {
  let scene: Scene;

  before(async () => {
    scene = await Scene.start();
    await scene.home.startOffloader();
  });
  beforeEach(async () => {
    await scene.nextTopic();
    await scene.createSubscription();
  });
  after(() => scene.stop());

  async function refusalOfProducer() {
    const raw = await RawClient.open(scene.broker.serviceUrl);
    const refusal = await raw.ask({ producer: { topic: scene.topic, producerId: 1, requestId: 1 } }, 'error');
    raw.socket.destroy();
    return refusal;
  }

  async function sendDelayed(data: string, deliverAfterMs: number) {
    const producer = await scene.client.createProducer({ topic: scene.topic });
    await producer.send({ data, deliverAfterMs });
    await producer.close();
  }

  it('expires exactly what is older than the TTL, in the archive and in the middle of a ledger', async () => {
    await scene.sendSegments(['archived']);
    await scene.offloaded();
    for (let minute = 0; minute < 10; minute++) {
      await scene.send(...numbered(3, `${minute}-`));
      passTime(5000);
    }
    await scene.setPolicy('messageTTL', 14);
    await scene.post('trim');
    assert.deepEqual(await owed(scene.client, scene.topic, 's'), [...numbered(3, '8-'), ...numbered(3, '9-')]);
    assert.equal((await readAll(scene.client, scene.topic)).length, 32);
  });

  it("goes by the broker's clock, whatever a producer's says", async () => {
    await scene.setPolicy('messageTTL', 60);
    const raw = await RawClient.producer(scene.broker.serviceUrl, scene.topic);
    raw.send(0, payloadOf(0, 'behind', { publishTime: 1000 }));
    raw.send(1, payloadOf(1, 'ahead', { publishTime: Date.now() + 600 * MINUTE_MS }));
    await raw.receipts(2);
    raw.socket.destroy();
    await scene.post('trim');
    assert.equal(await scene.backlog(), 2);
    passTime(61_000);
    await scene.post('trim');
    assert.equal(await scene.backlog(), 0);
  });

  it('delivers nothing that expired while the topic was not loaded', async () => {
    await scene.setPolicy('messageTTL', 3600);
    await scene.sendSegments(['stale']);
    passTime(61 * MINUTE_MS);
    assert.deepEqual(await owed(scene.client, scene.topic, 's'), []);
  });

  it('expires one subscription on request, by age or by id, and for good', async () => {
    await scene.createSubscription('other');
    const [, , c] = await scene.send('a', 'b', 'c', 'd');
    await scene.post('subscription/s/expireMessages/60');
    assert.equal(await scene.backlog(), 4);
    const id = { ledgerId: Number(c?.ledgerId), entryId: Number(c?.entryId) };
    await scene.post('subscription/s/expireMessages', { ...id, excluded: true });
    assert.equal(await scene.backlog(), 2);
    await scene.post('subscription/s/expireMessages', id);
    await scene.killBroker();
    await scene.startBroker();
    assert.deepEqual([await scene.backlog(), await scene.backlog('other')], [1, 4]);
    const path = `persistent/${scene.topic}/subscription`;
    await scene.admin.refuses(404, /missing does not exist/, 'POST', `${path}/missing/expireMessages/1`);
    await scene.admin.refuses(400, /the age in seconds/, 'POST', `${path}/s/expireMessages/-1`);
  });

  it('counts a hole as one entry of the backlog, on the bookies and in the archive', async () => {
    await scene.send('hole'.padEnd(1000), ...Array<string>(99).fill(KILOBYTE));
    const whole = (await scene.stats()).backlogSize;
    assert(whole > 100_000 && whole < 120_000, String(whole));
    await scene.ack(100, (text) => text === KILOBYTE);
    for (const place of ['the bookies', 'the archive']) {
      const { backlogSize, subscriptions } = await scene.stats();
      assert(Math.abs(backlogSize - whole / 100) < 10, `${backlogSize} in ${place}`);
      assert.equal(subscriptions.s?.backlogSize, backlogSize);
      await scene.unload();
      await scene.offloaded();
    }
  });

  for (const [policy, error] of [
    ['producer_request_hold', 'ProducerBlockedQuotaExceededError'],
    ['producer_exception', 'ProducerBlockedQuotaExceededException'],
  ]) {
    it(`closes and refuses producers under ${policy}, and takes acks on the same connection`, async () => {
      await scene.setPolicy('backlogQuota', { limitSize: 2500, policy });
      const raw = await RawClient.producer(scene.broker.serviceUrl, scene.topic);
      for (const sequenceId of [0, 1, 2]) {
        raw.send(sequenceId, payloadOf(sequenceId, KILOBYTE));
        await raw.receipts(1);
      }
      await raw.next('closeProducer');
      await raw.ask({ ping: {} }, 'pong');
      raw.socket.destroy();
      await scene.unload();
      await scene.offloaded();
      const refusal = await refusalOfProducer();
      assert.equal(refusal.error, error);
      assert.match(refusal.message, /is \d+ bytes, which is over its quota of 2500/);
      await scene.ack(1);
      await scene.send('accepted');
    });
  }

  it('evicts the oldest entries of the subscriptions that are over the size, and of no other', async () => {
    await scene.createSubscription('ahead');
    await scene.sendSegments(numbered(50).map((text) => text.padEnd(1000)));
    await scene.ack(50, (text) => !text.startsWith('m0 '), 'ahead');
    await scene.setPolicy('backlogQuota', { limitSize: 80_000, policy: 'consumer_backlog_eviction' });
    await scene.send(...numbered(50, 'm', 50).map((text) => text.padEnd(1000)));
    const { backlogSize, subscriptions } = await eventually(async () => {
      const stats = await scene.stats();
      assert(stats.backlogSize <= 80_000);
      return stats;
    });
    assert(backlogSize > 70_000, String(backlogSize));
    assert.equal(subscriptions.ahead?.msgBacklog, 51);
    await scene.admin.write('DELETE', `namespaces/${scene.namespace}/backlogQuota`);
    const left = (await owed(scene.client, scene.topic, 's')).map((text) => text.trim());
    assert.deepEqual(left, numbered(100).slice(-(subscriptions.s?.msgBacklog ?? 0)));
  });

  it('does not take a backlog of small entries for large, after large ones that are acknowledged', async () => {
    const large = Array<string>(5).fill(KILOBYTE.repeat(100));
    await scene.send(...large);
    await scene.ack(5);
    await scene.send(...numbered(100));
    await scene.setPolicy('backlogQuota', { limitSize: 200_000, policy: 'consumer_backlog_eviction' });
    await scene.post('trim');
    assert.equal(await scene.backlog(), 100);
    await scene.ack(100);
    await scene.setPolicy('backlogQuota', { limitSize: 200_000, policy: 'producer_exception' });
    for (const text of large.slice(1)) {
      await scene.send(text);
      await scene.ack(1);
    }
    await scene.send(...numbered(300));
    assert((await scene.stats()).backlogSize < 30_000);
  });

  it("counts a delayed message's age from when it is due", async () => {
    await scene.setPolicy(BY_AGE, { limitTime: 60, policy: 'producer_exception' });
    await sendDelayed('delayed', 10 * MINUTE_MS);
    passTime(10.5 * MINUTE_MS);
    await scene.post('trim');
    await scene.send('accepted');
    await scene.ack(2, (text) => text === 'accepted');
    passTime(MINUTE_MS);
    await scene.post('trim');
    assert.match((await refusalOfProducer()).message, /is 9\d seconds old, which is over its quota of 60/);
    assert((await scene.stats()).oldestBacklogMessageAgeSeconds >= 90);
    await scene.unload();
    await refusalOfProducer();
    await scene.ack(1);
    await scene.post('trim');
    await scene.send('accepted again');
  });

  it('evicts by age on both sides of a message that is not due, and keeps that', async () => {
    await scene.setPolicy(BY_AGE, { limitTime: 600, policy: 'consumer_backlog_eviction' });
    await scene.send('before');
    await sendDelayed('delayed', 15 * MINUTE_MS);
    await scene.send('behind');
    passTime(11 * MINUTE_MS);
    await scene.send('young');
    await scene.post('trim');
    assert.equal(await scene.backlog(), 2);
    passTime(5 * MINUTE_MS);
    const consumer = await scene.client.subscribe({ topic: scene.topic, subscription: 's', type: 'Shared' });
    assert.deepEqual(texts(await receiveMany(consumer, 2)).sort(), ['delayed', 'young']);
    await consumer.close();
  });
});
