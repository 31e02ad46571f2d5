import type { FastifyInstance } from 'fastify';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { countPartitions } from '../protocol/discovery.js';
import { TOPIC_PATH, topicOf } from './http.js';
import { entryIdToJson } from './message-id-json.js';
import { askPartitions, requireOwner } from './routing.js';

export function addTerminationRoutes(app: FastifyInstance, parts: BrokerParts): void {
  app.post(`${TOPIC_PATH}/terminate`, async (request) => {
    const name = await requireOwner(parts, request);
    await parts.jobs.checkHoldsNoState(name);
    // A partition that has not been used yet would otherwise be created later, open to sends.
    const topic = await parts.topics.open(name, name.partition >= 0 ? 'ifAllowed' : 'never');
    await topic.termination.terminate();
    return entryIdToJson(await topic.ids.last(), name.partition);
  });

  app.post(`${TOPIC_PATH}/terminate/partitions`, async (request) => {
    const name = topicOf(request);
    const partitions = await countPartitions(parts, name, false);
    if (partitions === 0) throw new BrokerError('wrongKind', `${name.full} is not a partitioned topic`);
    const lastIds = await askPartitions(parts, name, partitions, {
      method: 'POST',
      suffix: '/terminate',
      tolerated: [],
    });
    return Object.fromEntries([...lastIds.values()].entries());
  });
}
