import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { BrokerError } from '../errors.js';
import { requirePlace, startAfter } from '../failover/seeking.js';
import { shareSubscription } from '../ownership/inheritance.js';
import type { BrokerParts } from '../parts.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { flag, param, parse, subscriptionOf } from './http.js';
import { entryIdFromJson } from './message-id-json.js';
import { openOwned, overPartitions, requireOwner, serveOwned } from './routing.js';
import { TOPIC_PATH } from './topic-routes.js';

const resetOptionsSchema = z.object({ excluded: z.boolean().nullish(), batchIndex: z.int().nullish() });

export function addSubscriptionRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const path = `${TOPIC_PATH}/subscription/:subscription`;

  const find = async (request: FastifyRequest): Promise<{ topic: Topic; subscription: Subscription }> => {
    const topic = await openOwned(parts, request);
    topic.checkOpen();
    return { topic, subscription: topic.subscriptions.get(subscriptionOf(request)) };
  };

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
    const start = request.body === undefined ? undefined : entryIdFromJson(request.body);
    const topic = await parts.topics.open(await requireOwner(parts, request), 'ifAllowed');
    if (topic.subscriptions.has(name)) throw new BrokerError('conflict', `subscription ${name} already exists`);
    const startOffset = async (): Promise<number> => {
      const offset = start ? await topic.ids.requireStartOf(start) : topic.reader.endOffset;
      await shareSubscription(parts, topic.name, name, start !== undefined && start.stamp < 0);
      return offset;
    };
    await topic.subscriptions.open({ name, isDurable: true, startOffset });
  };
  app.put(path, overPartitions(parts, create, { tolerated: 409 }));

  app.delete(
    path,
    overPartitions(parts, async (request) => {
      const { topic, subscription } = await find(request);
      await topic.unsubscribe(subscription.name, flag(request, 'force'));
    }),
  );

  // An id names an entry of one partition, so this one is not repeated over partitions.
  app.post(`${path}/resetcursor`, async (request) => {
    const { topic, subscription } = await find(request);
    const id = entryIdFromJson(request.body);
    const { excluded, batchIndex } = parse(resetOptionsSchema, request.body, 'the message id');
    const start = await startAfter(topic, await requirePlace(topic, id), excluded ?? false, batchIndex ?? -1);
    await subscription.seekTo(start, 0);
  });

  app.post(
    `${path}/resetcursor/:time`,
    overPartitions(parts, async (request) => {
      const value = parse(z.coerce.number().int().min(0), param(request, 'time'), 'the time');
      const { topic, subscription } = await find(request);
      await subscription.seek(await topic.reader.find({ kind: 'time', value }));
    }),
  );

  app.post(
    `${path}/skip_all`,
    overPartitions(parts, async (request) => {
      await (await find(request)).subscription.clearBacklog();
    }),
  );

  app.post(
    `${path}/replicatedSubscriptionStatus`,
    overPartitions(parts, async (request) => {
      const { topic, subscription } = await find(request);
      if (!subscription.isDurable) throw new BrokerError('wrongKind', `${subscription.name} is a reader`);
      await topic.regional.set(subscription.name, !parse(z.boolean(), request.body, 'the status'));
    }),
  );

  app.get(
    `${path}/replicatedSubscriptionStatus`,
    overPartitions(
      parts,
      async (request) => {
        const { topic, subscription } = await find(request);
        return { [topic.name.full]: subscription.isDurable && topic.isReplicated(subscription.name) };
      },
      { merge: (statuses) => Object.fromEntries(statuses.flatMap((status) => Object.entries(status))) },
    ),
  );
}
