import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { JOURNAL_SUBSCRIPTION } from '../../../lib/jobs/names.js';
import { noteState } from '../audit/changes.js';
import { BrokerError } from '../errors.js';
import { requirePlace, startAfter } from '../failover/seeking.js';
import { shareSubscription } from '../ownership/inheritance.js';
import type { BrokerParts } from '../parts.js';
import { durableOf } from '../retention/quotas.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { countIn, flag, parse, SUBSCRIPTION_PATH, subscriptionOf, TOPIC_PATH } from './http.js';
import { entryIdFromJson, placeSchema } from './message-id-json.js';
import { openSubscribed, openSubscription, overPartitions, requireOwner, serveOwned } from './routing.js';
import { addSubscriptionPropertyRoutes, newSubscriptionFromJson } from './subscription-properties.js';

function replicationStatusOf(topic: Topic, { name, isDurable }: Subscription): Record<string, boolean> {
  return { [topic.name.full]: isDurable && topic.isReplicated(name) };
}

export function addSubscriptionRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const path = SUBSCRIPTION_PATH;

  app.get(
    `${TOPIC_PATH}/subscriptions`,
    overPartitions(
      parts,
      async (request) => (await serveOwned(parts, request)).subscriptions.all.map(({ name }) => name),
      {
        merge: (lists) => [...new Set(lists.flat())],
      },
    ),
  );

  const create = async (request: FastifyRequest): Promise<void> => {
    const name = subscriptionOf(request);
    const { start, properties } = newSubscriptionFromJson(request.body);
    const topicName = await requireOwner(parts, request);
    if (name !== JOURNAL_SUBSCRIPTION) await parts.jobs.checkHoldsNoState(topicName);
    const topic = await parts.topics.open(topicName, 'ifAllowed');
    if (topic.subscriptions.has(name)) throw new BrokerError('conflict', `subscription ${name} already exists`);
    const startOffset = async (): Promise<number> => {
      const offset = start ? await topic.ids.requireStartOf(start) : topic.reader.endOffset;
      await shareSubscription(parts, topic.name, name, start !== undefined && start.stamp < 0, properties);
      return offset;
    };
    await topic.subscriptions.open({ name, isDurable: true, startOffset, properties });
  };
  app.put(path, overPartitions(parts, create, { tolerated: 409 }));

  addSubscriptionPropertyRoutes(app, parts);

  app.delete(
    path,
    overPartitions(parts, async (request) => {
      const { topic, subscription } = await openSubscription(parts, request);
      await topic.unsubscribe(subscription.name, flag(request, 'force'));
    }),
  );

  // An id names an entry of one partition, so this one is not repeated over partitions.
  app.post(`${path}/resetcursor`, async (request) => {
    const { topic, subscription } = await openSubscription(parts, request);
    const id = entryIdFromJson(request.body);
    const { excluded, batchIndex } = parse(placeSchema, request.body, 'the message id');
    const start = await startAfter(topic, await requirePlace(topic, id), excluded ?? false, batchIndex ?? -1);
    await subscription.seekTo(start, 0);
  });

  app.post(
    `${path}/resetcursor/:time`,
    overPartitions(parts, async (request) => {
      const value = countIn(request, 'time');
      const { topic, subscription } = await openSubscription(parts, request);
      await subscription.seek(await topic.reader.find({ kind: 'time', value }));
    }),
  );

  app.post(
    `${path}/skip_all`,
    overPartitions(parts, async (request) => {
      await (await openSubscription(parts, request)).subscription.clearBacklog();
    }),
  );

  app.post(
    `${TOPIC_PATH}/all_subscription/skip_all`,
    overPartitions(parts, async (request) => {
      const topic = await openSubscribed(parts, request);
      await Promise.all(durableOf(topic).map((subscription) => subscription.clearBacklog()));
    }),
  );

  app.post(
    `${path}/replicatedSubscriptionStatus`,
    overPartitions(parts, async (request) => {
      const { topic, subscription } = await openSubscription(parts, request);
      if (!subscription.isDurable) throw new BrokerError('wrongKind', `${subscription.name} is a reader`);
      noteState(request, () => replicationStatusOf(topic, subscription));
      await topic.regional.set(subscription.name, !parse(z.boolean(), request.body, 'the status'));
    }),
  );

  app.get(
    `${path}/replicatedSubscriptionStatus`,
    overPartitions(
      parts,
      async (request) => {
        const { topic, subscription } = await openSubscription(parts, request);
        return replicationStatusOf(topic, subscription);
      },
      { merge: (statuses) => Object.fromEntries(statuses.flatMap((status) => Object.entries(status))) },
    ),
  );
}
