import { records } from '../../../../proto/records.js';
import type { World } from '../../world/world.js';
import type { Acks } from './acks.js';

/** Holds a topic's owner to its word: once it counts a peer as caught up, that peer has every ack that had a receipt. */
export function believeFeeds(world: World, subscriptions: readonly Acks[]): void {
  world.facts.on('feedAnswered', ({ topics, shardMap, region, incarnation }, from, to) => {
    for (const acks of subscriptions) {
      const shard = from.etcd.get(region.shards.key(String(shardMap.shardOf(acks.topic))));
      const isOwner = shard && records.ShardRecord.deserialize(shard.value).incarnation === incarnation;
      if (!isOwner || !topics.isLoaded(acks.topic)) continue;
      const step = world.kernel.steps;
      topics.open(acks.topic, 'never').then(
        ({ feeds }) => {
          const isCaughtUp = feeds.all.some(({ peer, isCaughtUp }) => peer === to.name && isCaughtUp);
          if (isCaughtUp && step === world.kernel.steps) acks.replicated(from, to);
        },
        () => undefined,
      );
    }
  });
}
