import { randomUUID } from 'node:crypto';
import type { KeySharingInput } from '../proto/generated/pulsar/KeySharing.js';
import type { SubscribeInput } from '../proto/generated/pulsar/Subscribe.js';
import { checkChoice, checkInteger } from './arguments.js';
import type { Brokers } from './brokers.js';
import { DeadLetters, type DeadLetterOptions } from './dead-letters.js';
import { ClientError } from './errors.js';
import type { ReceiverOptions } from './receiver.js';

const HASH_MAX = 65_535;

export type SubscriptionType = 'Exclusive' | 'Failover' | 'Shared' | 'Key_Shared';

export interface ConsumerOptions extends ReceiverOptions {
  subscription: string;
  /** Exclusive by default. */
  type?: SubscriptionType;
  /** Where a new subscription starts: latest by default. One that exists keeps its place. */
  initialPosition?: 'earliest' | 'latest';
  /** Shown in the topic's stats. A Failover subscription deals out partitions in the order of names. */
  name?: string;
  /** Shared and Failover. Consumers with a lower number come first, and 0 is the default. */
  priority?: number;
  /** Failover. Tells whether this consumer is the one that gets a topic's or a partition's messages. */
  onActiveChange?: (isActive: boolean, topic: string) => void;
  /** Key_Shared. The hashes that this consumer takes, from 0 to 65,535, ends included. By default the broker splits. */
  hashRanges?: readonly (readonly [start: number, end: number])[];
  /** Key_Shared. Lets a key move to a new consumer while the old one still holds messages of it. */
  allowOutOfOrder?: boolean;
  /** How long after `nack` a message comes again. 60 s by default. */
  nackDelayMs?: number;
  /** A message that is not acknowledged this long after it was received comes again. Off by default. */
  ackTimeoutMs?: number;
  /** Shared and Key_Shared. */
  deadLetter?: DeadLetterOptions;
  /** Asks Apache Pulsar to replicate the subscription. True by default with a list of clusters. */
  replicated?: boolean;
}

/** A consumer's options, checked. */
export interface Subscription extends Pick<ConsumerOptions, 'ackTimeoutMs' | 'onActiveChange'> {
  readonly fields: SubscribeInput;
  /** One consumer gets all of a partition, in order. */
  readonly isOrdered: boolean;
  readonly nackDelayMs: number;
  readonly deadLetters: DeadLetters | undefined;
}

const TYPES_THAT_TAKE: [keyof ConsumerOptions, SubscriptionType[]][] = [
  ['priority', ['Shared', 'Failover']],
  ['onActiveChange', ['Failover']],
  ['hashRanges', ['Key_Shared']],
  ['allowOutOfOrder', ['Key_Shared']],
  ['deadLetter', ['Shared', 'Key_Shared']],
  ['readCompacted', ['Exclusive', 'Failover']],
];

export function subscriptionOf(options: ConsumerOptions, brokers: Brokers): Subscription {
  const { subscription, ackTimeoutMs, deadLetter, onActiveChange } = options;
  if (!subscription) throw new ClientError('invalidArgument', 'a consumer needs the name of a subscription');
  const type = checkChoice('type', options.type ?? 'Exclusive', ['Exclusive', 'Failover', 'Shared', 'Key_Shared']);
  for (const [name, types] of TYPES_THAT_TAKE) {
    if (!options[name] || types.includes(type)) continue;
    throw new ClientError('invalidArgument', `${name} is for ${types.join(' and ')} subscriptions, not ${type}`);
  }
  return {
    fields: {
      subscription,
      type,
      initialPosition: checkChoice('initialPosition', options.initialPosition ?? 'latest', ['earliest', 'latest']),
      // The same in all partitions and after a reconnect, since partitions and keys are dealt out by it.
      consumerName: options.name ?? randomUUID().slice(0, 8),
      priorityLevel: checkInteger('priority', options.priority ?? 0, 0),
      keySharing: type === 'Key_Shared' ? keySharingOf(options) : undefined,
      replicateState: options.replicated ?? (brokers.failover.isPossible || undefined),
    },
    isOrdered: type === 'Exclusive' || type === 'Failover',
    nackDelayMs: checkInteger('nackDelayMs', options.nackDelayMs ?? 60_000, 0),
    ackTimeoutMs: ackTimeoutMs === undefined ? undefined : checkInteger('ackTimeoutMs', ackTimeoutMs),
    deadLetters: deadLetter && new DeadLetters(brokers, subscription, deadLetter),
    onActiveChange,
  };
}

function keySharingOf({ hashRanges, allowOutOfOrder: allowsDisorder }: ConsumerOptions): KeySharingInput {
  if (hashRanges === undefined) return { mode: 'autoSplit', allowsDisorder };
  const ranges = hashRanges.map(([start, end]) => ({ start, end })).sort((a, b) => a.start - b.start);
  const isSound = ranges.every(
    ({ start, end }, at) =>
      [start, end].every(Number.isInteger) && start > (ranges[at - 1]?.end ?? -1) && start <= end && end <= HASH_MAX,
  );
  if (isSound && ranges.length > 0) return { mode: 'sticky', hashRanges: ranges, allowsDisorder };
  throw new ClientError('invalidArgument', `hashRanges must be ranges within 0 to ${HASH_MAX} that do not overlap`);
}
