import type { MessageId } from '../../../proto/generated/pulsar/MessageId.js';
import type { Subscribe } from '../../../proto/generated/pulsar/Subscribe.js';
import { isJournal } from '../../../lib/jobs/names.js';
import { TopicName } from '../../../lib/log/names.js';
import { toInt64 } from '../../../lib/wire/int64.js';
import { BrokerError } from '../errors.js';
import type { NamedStart } from '../failover/switching.js';
import { shareSubscription } from '../ownership/inheritance.js';
import type { BrokerParts } from '../parts.js';
import { takesAnySchema } from '../schemas/schema-registry.js';
import type { ClientLink } from '../topic/client-link.js';
import { isShared, type Consumer, type KeySharing } from '../topic/consumer.js';
import { checkAutoSubscription } from '../topic/creation.js';
import type { EntryId } from '../topic/message-ids.js';
import { requirePersistent, type ServedTopic } from '../topic/served-topic.js';
import { checkProperties } from './properties.js';

const HASH_RANGES_MAX = 1024;

export function entryIdOf({ ledgerId, entryId }: MessageId): EntryId {
  return { stamp: Number(ledgerId), offset: Number(entryId) };
}

async function namedStartOf(command: Subscribe, topic: ServedTopic): Promise<NamedStart | undefined> {
  const { durable, startMessageId, startRollbackSeconds } = command;
  if (durable || !startMessageId || Number(startRollbackSeconds) > 0 || !topic.name.isPersistent) return undefined;
  const id = entryIdOf(startMessageId);
  const { switching } = requirePersistent(topic);
  const place = await switching.place(id);
  if (command.needsStartPlaced && !place && switching.isForeign(id)) {
    throw new BrokerError('notAllowed', `message id ${id.stamp}:${id.offset} is not known in this region`);
  }
  return { id, place };
}

async function startOffsetOf(command: Subscribe, topic: ServedTopic): Promise<number> {
  if (!topic.name.isPersistent) return topic.reader.endOffset;
  const { ids, reader } = requirePersistent(topic);
  const rollbackSeconds = Number(command.startRollbackSeconds);
  if (rollbackSeconds > 0)
    return reader.find({ kind: 'time', value: Math.max(0, Date.now() - rollbackSeconds * 1000) });
  // An id that means nothing here must not cost messages, so it rewinds.
  if (!command.durable && command.startMessageId) return (await ids.startOf(entryIdOf(command.startMessageId))) ?? 0;
  return command.initialPosition === 'earliest' ? 0 : reader.endOffset;
}

function keySharingOf({ type, keySharing }: Subscribe): KeySharing | undefined {
  if (!keySharing || type === 'Shared') return undefined;
  const { mode, hashRanges, allowsDisorder } = keySharing;
  if (hashRanges.length > HASH_RANGES_MAX) {
    throw new BrokerError('unassignable', `a consumer names at most ${HASH_RANGES_MAX} hash ranges`);
  }
  const isByRange = type === 'Key_Shared' ? mode === 'sticky' : hashRanges.length > 0;
  return { ranges: isByRange ? hashRanges : undefined, allowsDisorder };
}

/** If so, it is too late for a consumer to give the topic its first schema. */
function isInUse({ reader, producers, subscriptions }: ServedTopic): boolean {
  if (reader.endOffset > 0 || producers.all.length > 0) return true;
  return subscriptions.all.some(({ consumers }) => consumers.some(({ identity }) => !identity.takesAnySchema));
}

/**
 * Any other consumer's ack, seek or unsubscribe would erase a job's state. The instance is known by its producer, and
 * takes "busy" as a reason to try again, since after a reconnect that may be the later of the two.
 */
async function checkIsInstance({ jobs }: BrokerParts, topic: ServedTopic, link: ClientLink): Promise<void> {
  if (topic.producers.exclusive?.identity.link !== link) await jobs.checkHoldsNoState(topic.name, 'consumerBusy');
}

/** Checks a Subscribe command, and attaches its consumer. */
export async function subscribe(
  parts: BrokerParts,
  link: ClientLink,
  command: Subscribe,
  onEvicted: () => void,
): Promise<{ topic: ServedTopic; consumer: Consumer }> {
  const { type, schema, durable } = command;
  const topicName = TopicName.parse(command.topic);
  const keySharing = keySharingOf(command);
  const properties = checkProperties('consumer', command.metadata);
  const ofSubscription = checkProperties('subscription', command.subscriptionProperties);
  if (command.readCompacted && isShared(type)) {
    throw new BrokerError('notAllowed', `a ${type} subscription cannot read a compacted topic`);
  }
  const topic = await parts.topics.serve(topicName, command.forceTopicCreation ? 'ifAllowed' : 'never');
  if (command.readCompacted) requirePersistent(topic);
  if (durable && isJournal(topicName)) await checkIsInstance(parts, topic, link);
  if (schema) await parts.schemas.admitConsumer(topic, schema, isInUse(topic));
  const start = await namedStartOf(command, topic);
  const startOffset = async (): Promise<number> => {
    if (durable) {
      checkAutoSubscription(topic, command.subscription, 'noSubscription');
      await shareSubscription(
        parts,
        topicName,
        command.subscription,
        command.initialPosition === 'earliest',
        ofSubscription,
      );
    }
    return startOffsetOf(command, topic);
  };
  const consumer = await topic.subscriptions.subscribe(
    { name: command.subscription, isDurable: durable, startOffset, properties: ofSubscription, start },
    {
      link,
      id: toInt64(command.consumerId),
      name: command.consumerName.slice(0, 255),
      type,
      priority: command.priorityLevel,
      epoch: toInt64(command.consumerEpoch),
      keySharing,
      readsCompacted: command.readCompacted,
      namesStart: !durable && Number(command.startMessageId?.ledgerId ?? -1) >= 0,
      takesAnySchema: takesAnySchema(schema),
      properties,
      onEvicted,
    },
  );
  return { topic, consumer };
}
