import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { TopicName } from '../../../lib/log/names.js';
import { createSetting, deleteSetting, readSetting, settingName } from '../../../lib/metadata/settings.js';
import { BrokerError, notSupported } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { countPartitions } from '../protocol/discovery.js';
import { ADMIN, flag, namespaceOf, parse, topicOf } from './http.js';
import { askPartitions } from './routing.js';
import { checkDeletable, TOPIC_PATH } from './topic-routes.js';
import { addStats } from './topic-stats.js';

const PARTITIONS_MAX = 4096;

const countSchema = z.union([
  z.int().transform((partitions) => ({ partitions, properties: null })),
  z.object({ partitions: z.int(), properties: z.record(z.string(), z.string()).nullish() }),
]);

export function addPartitionRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const { region, catalog } = parts;

  const requirePartitions = async (topic: TopicName): Promise<number> => {
    const settings = await readSetting(region, 'partitioned', topic.path);
    if (!settings) throw new BrokerError('notFound', `${topic.full} is not a partitioned topic`);
    return settings.partitions;
  };

  app.get(`${ADMIN}/persistent/:tenant/:namespace/partitioned`, (request) =>
    catalog.listPartitioned(namespaceOf(request)),
  );

  app.get(`${TOPIC_PATH}/partitions`, async (request) => ({
    partitions: await countPartitions(parts, topicOf(request), flag(request, 'checkAllowAutoCreation')),
  }));

  app.put(`${TOPIC_PATH}/partitions`, async (request) => {
    const topic = topicOf(request);
    const { partitions, properties } = parse(countSchema, request.body, 'the number of partitions');
    if (Object.keys(properties ?? {}).length > 0) throw notSupported('topic properties');
    if (partitions < 1 || partitions > PARTITIONS_MAX) {
      throw new BrokerError(
        'outOfRange',
        `a partitioned topic has 1 to ${PARTITIONS_MAX} partitions, not ${partitions}`,
      );
    }
    if (topic.partition >= 0)
      throw new BrokerError('badName', "a partitioned topic's name cannot end as a partition's does");
    await catalog.namespace(topic.namespace);
    const noPlainTopic = region.topics.guard(topic.path, undefined);
    if (!(await createSetting(region, 'partitioned', topic.path, { partitions }, noPlainTopic))) {
      throw new BrokerError('conflict', `${topic.full} already exists`);
    }
    // So that they are listed. Any that this misses are created on first use.
    await askPartitions(parts, topic, partitions, { method: 'PUT', suffix: '', tolerated: [409, 503] });
  });

  app.post(`${TOPIC_PATH}/partitions`, () => {
    throw notSupported('changing the number of partitions');
  });

  app.delete(`${TOPIC_PATH}/partitions`, async (request) => {
    const topic = topicOf(request);
    const partitions = await requirePartitions(topic);
    checkDeletable(parts, topic);
    const force = flag(request, 'force');
    if (!force) {
      // Checked for all first, so that a refusal deletes nothing.
      const stats = await askPartitions(parts, topic, partitions, {
        method: 'GET',
        suffix: '/stats',
        tolerated: [404],
      });
      const { publishers = [], subscriptions = {} } = addStats([...stats.values()]) as {
        publishers?: unknown[];
        subscriptions?: Record<string, { consumers: unknown[] }>;
      };
      if (publishers.length > 0 || Object.values(subscriptions).some(({ consumers }) => consumers.length > 0)) {
        throw new BrokerError('notAllowed', `${topic.full} has connected producers or consumers`);
      }
    }
    const deletion = { method: 'DELETE', suffix: `?force=${force}`, tolerated: [404] };
    await askPartitions(parts, topic, partitions, deletion);
    await deleteSetting(region, 'partitioned', topic.path);
    await catalog.settings.refresh(settingName('partitioned', topic.path));
    // Clients that were sent away may have created partitions again in between.
    await askPartitions(parts, topic, partitions, { ...deletion, suffix: '?force=true' });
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
