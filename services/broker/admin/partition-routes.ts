import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { PARTITIONS_MAX, type TopicName } from '../../../lib/log/names.js';
import { readSetting } from '../../../lib/metadata/settings.js';
import { writeNoted } from '../audit/changes.js';
import { BrokerError, notSupported } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { countForClient, countPartitions } from '../protocol/discovery.js';
import { createPartitioned } from '../topic/creation.js';
import { ADMIN, DOMAIN, flag, isPersistent, parse, TOPIC_PATH, topicOf } from './http.js';
import { deletePartitioned } from './partition-deletion.js';
import { propertiesFromJson } from './property-routes.js';
import { askPartitions } from './routing.js';
import { spreadSetting } from './setting-news.js';
import { topicPolicyLevel } from './topic-policies.js';
import { addStats } from './topic-stats.js';
import { sendTopicList } from './topic-list.js';

export const countSchema = z.union([
  z.int().transform((partitions) => ({ partitions, properties: null })),
  z.object({ partitions: z.int(), properties: z.unknown().optional() }),
]);

function checkCount(partitions: number): void {
  if (partitions < 1 || partitions > PARTITIONS_MAX) {
    throw new BrokerError('outOfRange', `a partitioned topic has 1 to ${PARTITIONS_MAX} partitions, not ${partitions}`);
  }
}

export function addPartitionRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const { region, catalog } = parts;

  const requirePartitions = async (topic: TopicName): Promise<number> => {
    const settings = await readSetting(region, 'partitioned', topic.path);
    if (!settings) throw new BrokerError('notFound', `${topic.full} is not a partitioned topic`);
    return settings.partitions;
  };

  const createMissing = (topic: TopicName, partitions: number): Promise<unknown> =>
    askPartitions(parts, topic, partitions, { method: 'PUT', suffix: '', tolerated: [409] });

  app.get(`${ADMIN}/${DOMAIN}/:tenant/:namespace/partitioned`, (request, reply) =>
    sendTopicList(catalog, request, reply, isPersistent(request), undefined, 'scanPartitioned'),
  );

  app.get(`${TOPIC_PATH}/partitions`, async (request) => ({
    partitions: await countForClient(parts, topicOf(request), flag(request, 'checkAllowAutoCreation')),
  }));

  app.put(`${TOPIC_PATH}/partitions`, async (request) => {
    const topic = topicOf(request);
    const { partitions, properties: json } = parse(countSchema, request.body, 'the number of partitions');
    const properties = propertiesFromJson(json);
    checkCount(partitions);
    if (topic.partition >= 0)
      throw new BrokerError('badName', "a partitioned topic's name cannot end as a partition's does");
    await catalog.namespace(topic.namespace);
    if (!(await createPartitioned(catalog, topic, partitions))) {
      throw new BrokerError('conflict', `${topic.full} already exists`);
    }
    if (properties) await topicPolicyLevel(parts).write(request, () => ({ properties }));
    // So that they are listed. Any that this misses are created on first use.
    await askPartitions(parts, topic, partitions, { method: 'PUT', suffix: '', tolerated: [409, 503] });
  });

  // The count is the one step that matters: a new partition takes on the topic's subscriptions as it loads.
  app.post(`${TOPIC_PATH}/partitions`, async (request) => {
    const topic = topicOf(request);
    const partitions = parse(z.int(), request.body, 'the number of partitions');
    checkCount(partitions);
    if ((await countPartitions(parts, topic, true)) === 0) {
      throw new BrokerError('conflict', `${topic.full} is not a partitioned topic`);
    }
    if (flag(request, 'updateLocalTopicOnly') && catalog.peersOf(topic).length > 0) {
      throw notSupported('adding partitions in one cluster alone (the count replicates)');
    }
    const grow = (): Promise<void> =>
      writeNoted(request, region, 'partitioned', topic.path, (current) => {
        if (!current) throw new BrokerError('notFound', `${topic.full} does not exist`);
        if (partitions < current.partitions) {
          throw new BrokerError(
            'outOfRange',
            `${topic.full} has ${current.partitions} partitions, and cannot have fewer`,
          );
        }
        return { partitions, initialPartitions: current.initialPartitions ?? current.partitions };
      });
    await catalog.allowances.forTopic(topic, partitions, grow);
    await spreadSetting(parts, 'partitioned', topic.path);
    await createMissing(topic, partitions);
  });

  app.post(`${TOPIC_PATH}/createMissedPartitions`, async (request) => {
    const topic = topicOf(request);
    await createMissing(topic, await requirePartitions(topic));
  });

  app.delete(`${TOPIC_PATH}/partitions`, (request) =>
    deletePartitioned(parts, topicOf(request), flag(request, 'force')),
  );

  app.get(`${TOPIC_PATH}/partitioned-internalStats`, async (request) => {
    const topic = topicOf(request);
    const partitions = await requirePartitions(topic);
    const asked = { method: 'GET', suffix: '/internalStats', tolerated: [404] };
    return {
      metadata: { partitions },
      partitions: Object.fromEntries(await askPartitions(parts, topic, partitions, asked)),
    };
  });

  app.get(`${TOPIC_PATH}/partitioned-stats`, async (request) => {
    const topic = topicOf(request);
    const partitions = await requirePartitions(topic);
    const stats = await askPartitions(parts, topic, partitions, { method: 'GET', suffix: '/stats', tolerated: [404] });
    const { perPartition } = parse(
      z.object({ perPartition: z.stringbool().default(true) }),
      request.query,
      'the query',
    );
    return {
      ...addStats([...stats.values()]),
      metadata: { partitions },
      partitions: perPartition ? Object.fromEntries(stats) : {},
    };
  });
}
