import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { BrokerParts } from '../parts.js';
import { storedPoliciesOf } from '../retention/policy-surveys.js';
import { durableOf } from '../retention/quotas.js';
import { countIn, parse, SUBSCRIPTION_PATH, TOPIC_PATH } from './http.js';
import { entryIdFromJson, placeSchema } from './message-id-json.js';
import { openOwned, openSubscribed, openSubscription, overPartitions } from './routing.js';

const ageMsOf = (request: FastifyRequest): number => 1000 * countIn(request, 'seconds', 0, 'the age in seconds');

export function addRetentionRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const expiryPath = `${SUBSCRIPTION_PATH}/expireMessages`;

  app.post(
    `${expiryPath}/:seconds`,
    overPartitions(parts, async (request) => {
      const ageMs = ageMsOf(request);
      const { topic, subscription } = await openSubscription(parts, request);
      await topic.retention.expire([subscription], ageMs);
    }),
  );

  app.post(
    `${TOPIC_PATH}/all_subscription/expireMessages/:seconds`,
    overPartitions(parts, async (request) => {
      const ageMs = ageMsOf(request);
      const topic = await openSubscribed(parts, request);
      await topic.retention.expire(durableOf(topic), ageMs);
    }),
  );

  // An id names an entry of one partition, so this one is not repeated over partitions.
  app.post(expiryPath, async (request) => {
    const { topic, subscription } = await openSubscription(parts, request);
    const id = entryIdFromJson(request.body);
    const { excluded, batchIndex } = parse(placeSchema, request.body, 'the message id');
    let offset = await topic.ids.requireStartOf(id);
    if (offset === id.offset && offset < topic.reader.endOffset && !excluded) {
      // A batch expires whole, so one that goes on after the message is kept.
      const index = batchIndex ?? -1;
      if (index < 0 || index + 1 >= (await topic.ids.at(offset)).batchSize) offset++;
    }
    await topic.retention.expireBefore(subscription, offset);
  });

  app.post(
    `${TOPIC_PATH}/trim`,
    overPartitions(parts, async (request) => {
      const topic = await openOwned(parts, request);
      await storedPoliciesOf(parts.catalog, topic.name);
      await topic.retention.trim();
    }),
  );
}
