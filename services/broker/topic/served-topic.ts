import { BrokerError } from '../errors.js';
import type { NonPersistentTopic } from '../non-persistent/non-persistent-topic.js';
import { Topic } from './topic.js';

export type ServedTopic = Topic | NonPersistentTopic;

export function requirePersistent(topic: ServedTopic): Topic {
  if (topic instanceof Topic) return topic;
  throw new BrokerError('wrongKind', `${topic.name.full} keeps no messages: only a persistent topic can do this`);
}
