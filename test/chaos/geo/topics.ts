import { MESSAGE_BYTES_MAX } from '../../../lib/wire/frames.js';
import type { SubscriptionFacts } from '../checker.js';
import { usualSize, type Sizer } from '../payloads.js';
import { producerOf, sequenceOf } from '../violations.js';
import type { Traits } from './checker.js';
import { REGIONS } from './sites.js';

export interface TopicPlan {
  readonly namespace: string;
  /** As the admin API takes them. */
  readonly policies: readonly [method: string, path: string, value: unknown][];
  readonly isZeroLoss: boolean;
  readonly cumulativeTypes: readonly SubscriptionFacts['type'][];
  readonly sizeOf: Sizer;
}

export const SUBSCRIPTIONS = (['Exclusive', 'Failover', 'Shared', 'Key_Shared'] as const).map(
  (type): SubscriptionFacts => ({ name: type.toLowerCase(), type }),
);

export const TOPIC_PLANS: readonly TopicPlan[] = [
  {
    namespace: 'public/plain',
    policies: [],
    isZeroLoss: false,
    cumulativeTypes: ['Exclusive', 'Failover'],
    sizeOf: usualSize,
  },
  {
    namespace: 'public/chunked',
    policies: [
      ['PUT', 'offloadDeletionLagMs', 0],
      ['POST', 'deduplication', true],
    ],
    isZeroLoss: false,
    // One would cover the first chunks of another producer's message.
    cumulativeTypes: [],
    sizeOf: (producer, sequence) =>
      sequence % 5000 === 150 * (producer + 1) ? MESSAGE_BYTES_MAX + 1000 : usualSize(producer, sequence),
  },
  {
    namespace: 'public/zero-loss',
    policies: [['POST', 'zeroDataLoss', true]],
    isZeroLoss: true,
    cumulativeTypes: ['Exclusive'],
    sizeOf: usualSize,
  },
];

export const topicOf = ({ namespace }: TopicPlan): string => `${namespace}/events`;

const KEYS = 8;
/** Neighbours share a key, so that they can share a batch. */
const KEY_RUN = 5;
const NAMING_EVERY = 13;

/** The zero-loss policy refuses a message that stays in its region, so there none names regions. */
export function traitsOf({ isZeroLoss, sizeOf }: TopicPlan, message: number): Traits {
  const sequence = sequenceOf(message);
  const choice = Math.floor(sequence / NAMING_EVERY);
  const isNaming = !isZeroLoss && sequence % NAMING_EVERY === 5;
  const isChunked = sizeOf(producerOf(message), sequence) > MESSAGE_BYTES_MAX;
  return {
    // A lost region may leave a first chunk that no one can acknowledge, and which would hold up its key.
    key: isChunked ? KEYS + message : Math.floor(sequence / KEY_RUN) % KEYS,
    isDelayed: sequence % 29 === 7,
    regions: isNaming ? REGIONS.filter((_, index) => (choice >> index) & 1) : undefined,
  };
}
