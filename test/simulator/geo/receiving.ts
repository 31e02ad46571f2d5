import { TopicName } from '../../../lib/log/names.js';
import type { ShardMap } from '../../../lib/metadata/shard-map.js';
import { ApplyService } from '../../../services/broker/replication/apply-service.js';
import type { BrokerNode } from '../nodes/broker-node.js';
import { Stream, type ReplyingEnd, type SendingEnd } from './link.js';
import type { GeoRegion } from './region.js';

/** The stream to one broker. */
interface Route {
  readonly stream: SendingEnd;
  /** The topics of the updates that have no reply yet, by serial. */
  readonly unanswered: Map<number, string>;
}

/** Runs in the broker. */
function serveApply({ service: broker }: BrokerNode, peer: string, call: ReplyingEnd): void {
  if (!broker) {
    call.close();
    return;
  }
  const nothing = () => undefined;
  const service = new ApplyService(broker.replication, peer, { write: call.send, pause: nothing, resume: nothing });
  call.onFrame = service.onFrame.bind(service);
}

/** Takes a peer's updates to their topics' owners. Each gets one reply: the owner's, or a failure. */
export function receive(home: GeoRegion, shardMap: ShardMap, peer: string, call: ReplyingEnd): void {
  const routes = new Map<string, Route>();
  const open = (incarnation: string, node: BrokerNode): Route => {
    const { sending: stream } = new Stream(home.world, node.process, 'replying', ({ replying }) => {
      serveApply(node, peer, replying);
    });
    const route: Route = { stream, unanswered: new Map() };
    routes.set(incarnation, route);
    stream.onFrame = ({ replies }) => {
      for (const { serial } of replies) route.unanswered.delete(serial);
      call.send({ replies });
    };
    stream.onClose = () => {
      routes.delete(incarnation);
      call.send({
        replies: [...route.unanswered].map(([serial, topic]) => ({ topic, serial, failure: 'lost the owner' })),
      });
    };
    return route;
  };
  const stopListening = shardMap.brokers.onChange((_name, row, previous) => {
    const former = previous?.value.incarnation;
    if (former && former !== row?.value.incarnation) routes.get(former)?.stream.close();
  });
  call.onFrame = ({ updates }) => {
    for (const update of updates) {
      const { topic, serial } = update;
      const shard = shardMap.shardOf(TopicName.parse(topic));
      const owner = shardMap.liveOwner(shard)?.value;
      if (owner) {
        const route = routes.get(owner.incarnation) ?? open(owner.incarnation, home.brokerAt(owner.address));
        route.unanswered.set(serial, topic);
        route.stream.send({ updates: [update] });
      } else {
        shardMap.ownerOf(shard).catch(() => undefined);
        call.send({ replies: [{ topic, serial, failure: 'no broker owns the topic yet' }] });
      }
    }
  };
  call.onClose = () => {
    stopListening();
    for (const { stream } of routes.values()) stream.close();
  };
  call.send({});
}
