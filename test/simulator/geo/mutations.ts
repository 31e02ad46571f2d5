import type { Mutation } from '../loader/mutations.js';

/** The simulation of three regions must fail without any one of these. */
export const GEO_MUTATIONS: Record<string, Mutation> = {
  'entries-are-relayed': {
    caughtBy: ['same messages'],
    faults: ['loseRegion'],
    file: 'services/broker/replication/relay.ts',
    find: '{{!isHeard}} &&',
    replace: 'false',
  },
  'cursors-are-relayed': {
    caughtBy: ['repeats', 'same cursors'],
    faults: ['loseRegion'],
    file: 'services/broker/replication/feed.ts',
    find: 'this.#session?.relayedCursors.add(record)',
    replace: 'undefined',
  },
  'entries-keep-their-order': {
    caughtBy: ['order', 'repeats', 'ids'],
    file: 'services/broker/replication/apply.ts',
    find: 'entries.slice(nextSequence - firstSequence)',
    replace: 'entries.slice(nextSequence - firstSequence).reverse()',
  },
  'named-regions-only': {
    caughtBy: ['audience'],
    file: 'services/broker/replication/side-origins.ts',
    find: 'side.regions.includes(region)',
    replace: 'true',
  },
  'receipts-wait-for-a-peer': {
    caughtBy: ['zero loss'],
    file: 'services/broker/topic/held-receipts.ts',
    find: 'this.policy.isSafe(origin, sequence)',
    replace: 'true',
  },
  'twins-are-hidden': {
    caughtBy: ['once', 'repeats'],
    file: 'services/broker/twins/twin-gate.ts',
    find: 'if ({{shown}}) {',
    replace: 'false',
  },
  'twins-share-acks': {
    caughtBy: ['repeats', 'same cursors'],
    file: 'services/broker/cursors/cursor.ts',
    find: 'if ({{otherOrigin === 0}} || !this.ack(',
    replace: 'true',
  },
  'hiding-is-no-ack': {
    caughtBy: ['skips', 'ids'],
    file: 'services/broker/cursors/topic-cursors.ts',
    find: 'shareAcks(cursor, [run])',
    replace: 'cursor.ack(run.hiddenOrigin, run.hiddenSequence, run.hiddenSequence + run.count)',
  },
  'consumers-get-floors': {
    caughtBy: ['ids'],
    file: 'services/broker/failover/floors.ts',
    find: '{{!isShared(type)}} ||',
    replace: 'false',
  },
  'readers-get-floors': {
    caughtBy: ['ids'],
    file: 'services/broker/failover/switching.ts',
    find: 'this.floorFor(start.id)',
    replace: '0',
  },
  'foreign-ids-are-translated': {
    caughtBy: ['skips', 'ids'],
    file: 'services/broker/topic/ack-applier.ts',
    find: 'this.topic.ids.isOurs(id.stamp, id.offset)',
    replace: 'true',
  },
};
