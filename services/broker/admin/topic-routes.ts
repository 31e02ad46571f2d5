import type { FastifyInstance } from 'fastify';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { countPartitions } from '../protocol/discovery.js';
import { ADMIN, DOMAIN, flag, isPersistent, TOPIC_PATH, topicOf } from './http.js';
import { entryIdFromJson, entryIdToJson } from './message-id-json.js';
import { addOffloadRoutes } from './offload-routes.js';
import { propertiesFromJson } from './property-routes.js';
import { openOwned, overPartitions, requireOwner, serveOwned } from './routing.js';
import { backlogOf, bytesFrom, internalStatsOf } from './storage-stats.js';
import { sendTopicList } from './topic-list.js';
import { checkNotPartition, topicPolicyLevel } from './topic-policies.js';
import { statsOf } from './topic-stats.js';

export function addTopicRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const { catalog, topics } = parts;

  app.get(`${ADMIN}/${DOMAIN}/:tenant/:namespace`, (request, reply) =>
    sendTopicList(catalog, request, reply, isPersistent(request)),
  );

  app.put(TOPIC_PATH, async (request) => {
    const name = topicOf(request);
    const properties = propertiesFromJson(request.body);
    if (properties) checkNotPartition(name);
    if ((await countPartitions(parts, name, true)) > 0)
      throw new BrokerError('conflict', `${name.full} already exists`);
    await topics.create(await requireOwner(parts, request));
    if (properties) await topicPolicyLevel(parts).write(request, () => ({ properties }));
  });

  app.delete(TOPIC_PATH, async (request) => {
    const name = await requireOwner(parts, request);
    await parts.jobs.checkHoldsNoState(name);
    await topics.delete(name, flag(request, 'force'));
  });

  app.get(`${TOPIC_PATH}/stats`, async (request) => statsOf(parts, await serveOwned(parts, request)));

  app.get(`${TOPIC_PATH}/internalStats`, async (request) => internalStatsOf(parts, await openOwned(parts, request)));

  app.get(`${TOPIC_PATH}/backlog`, async (request) => backlogOf(parts, await openOwned(parts, request)));

  app.put(`${TOPIC_PATH}/backlogSize`, async (request) =>
    bytesFrom(parts, await openOwned(parts, request), entryIdFromJson(request.body)),
  );

  app.get(`${TOPIC_PATH}/lastMessageId`, async (request) => {
    const topic = await openOwned(parts, request);
    const last = await topic.ids.last();
    return {
      ...entryIdToJson(last, topic.name.partition),
      ...(last.batchSize > 0 && { batchIndex: last.batchSize - 1 }),
    };
  });

  app.put(
    `${TOPIC_PATH}/unload`,
    overPartitions(parts, async (request) => {
      const name = await requireOwner(parts, request);
      await countPartitions(parts, name, false);
      await topics.unload(name);
    }),
  );

  addOffloadRoutes(app, parts);
}
