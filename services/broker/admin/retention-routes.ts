import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { BrokerParts } from '../parts.js';
import { storedPoliciesOf } from '../retention/policy-surveys.js';
import { durableOf } from '../retention/quotas.js';
import { param, parse, subscriptionOf } from './http.js';
import { entryIdFromJson } from './message-id-json.js';
import { openOwned, overPartitions } from './routing.js';
import { TOPIC_PATH } from './topic-routes.js';

const expiryOptionsSchema = z.object({ excluded: z.boolean().nullish(), batchIndex: z.int().nullish() });

function ageMsOf(request: FastifyRequest): number {
  return 1000 * parse(z.coerce.number().int().min(0), param(request, 'seconds'), 'the age in seconds');
}

export function addRetentionRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const expiryPath = `${TOPIC_PATH}/subscription/:subscription/expireMessages`;

  app.post(
    `${expiryPath}/:seconds`,
    overPartitions(parts, async (request) => {
      const ageMs = ageMsOf(request);
      const topic = await openOwned(parts, request);
      await topic.retention.expire([topic.subscriptions.get(subscriptionOf(request))], ageMs);
    }),
  );

  app.post(
    `${TOPIC_PATH}/all_subscription/expireMessages/:seconds`,
    overPartitions(parts, async (request) => {
      const ageMs = ageMsOf(request);
      const topic = await openOwned(parts, request);
      await topic.retention.expire(durableOf(topic), ageMs);
    }),
  );

  // An id names an entry of one partition, so this one is not repeated over partitions.
  app.post(expiryPath, async (request) => {
    const topic = await openOwned(parts, request);
    const subscription = topic.subscriptions.get(subscriptionOf(request));
    const id = entryIdFromJson(request.body);
    const { excluded, batchIndex } = parse(expiryOptionsSchema, request.body, 'the message id');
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
