import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Client } from '../../client/index.js';
import { mapConcurrently } from '../../lib/runtime/async.js';
import { RawClient } from '../broker/raw-client.js';
import { eventually } from '../support/eventually.js';
import { LocalCluster } from '../support/local-cluster.js';
import { peakMegabytesDuring, residentMegabytes } from '../support/memory.js';

const TOPICS = 100;
const MESSAGES = 48;
const MESSAGE_BYTES = 16 << 10;
const CONNECTIONS = 200;
const SUBSCRIPTIONS_PER_CONNECTION = 10;

describe('2,000 subscriptions that replay at once', function () {
  this.timeout(180_000);

  it('stay within the budget while half do not read, and the others finish', async () => {
    const cluster = await LocalCluster.up({ regions: ['east'], bookies: 1 });
    const { serviceUrl } = cluster.region('east');
    const client = new Client({ serviceUrl });
    const clients: RawClient[] = [];
    try {
      // Together they are larger than the broker's cache.
      const topics = Array.from({ length: TOPICS }, (_, index) => `topic-${index}`);
      const data = randomBytes(MESSAGE_BYTES);
      await mapConcurrently(topics, 4, async (topic) => {
        const producer = await client.createProducer({ topic, batching: false });
        await Promise.all(Array.from({ length: MESSAGES }, () => producer.send({ data })));
      });
      const consumerIds = Array.from({ length: SUBSCRIPTIONS_PER_CONNECTION }, (_, index) => index);
      await mapConcurrently([...Array(CONNECTIONS).keys()], 32, async (index) => {
        const raw = await RawClient.open(serviceUrl);
        clients.push(raw);
        for (const consumerId of consumerIds) {
          const topic = topics[(index + consumerId * 17) % TOPICS] ?? '';
          const subscription = `s-${index}`;
          raw.write({
            subscribe: {
              topic,
              subscription,
              type: 'Exclusive',
              initialPosition: 'earliest',
              consumerId,
              requestId: 1,
            },
          });
        }
        for (let answers = 0; answers < consumerIds.length; answers++) await raw.next('success');
      });

      const pid = cluster.pid('east', 'broker-1') ?? assert.fail();
      const before = await residentMegabytes(pid);
      const peak = await peakMegabytesDuring(pid, async () => {
        for (const [index, raw] of clients.entries()) {
          if (index % 2 === 0) raw.socket.pause();
          for (const consumerId of consumerIds) raw.write({ flow: { consumerId, permits: 1000 } });
        }
        for (const { received } of clients.filter((_, index) => index % 2 === 1)) {
          await eventually(() => {
            assert.equal(received.length, consumerIds.length * MESSAGES);
          }, 120_000);
          for (const consumerId of consumerIds) {
            const own = received.filter(({ delivery }) => Number(delivery?.consumerId) === consumerId);
            assert.deepEqual(
              own.map(({ delivery }) => Number(delivery?.messageId?.entryId)),
              [...Array(MESSAGES).keys()],
            );
          }
        }
      });
      assert(peak - before < 300, `the broker grew from ${before} to ${peak} MB`);
    } finally {
      for (const raw of clients) raw.socket.destroy();
      await client.close();
      await cluster.down();
    }
  });
});
