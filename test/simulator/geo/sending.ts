import type { NodeRecord } from '../../../proto/generated/geminga/NodeRecord.js';
import { regionTag, tagOf } from '../../../lib/metadata/stamps.js';
import { deferred, keepRunning } from '../../../lib/runtime/async.js';
import { FeedService } from '../../../services/broker/replication/feed-service.js';
import type { LocalRegion } from '../../../services/replicator/local-region.js';
import type { WakeLine } from '../../../services/replicator/wake-line.js';
import { Waker } from '../../../services/replicator/waker.js';
import type { BrokerNode } from '../nodes/broker-node.js';
import type { Globe } from './globe.js';
import { Stream, type ReplyingEnd, type SendingEnd } from './link.js';
import type { GeoRegion } from './region.js';

const KEEP_ALIVE_MS = 4000;

/** Joins the feed of each listed broker to a stream to one peer, again and again. */
export class Sender {
  readonly #waker: Waker;
  readonly #relays = new Map<string, AbortController>();

  constructor(
    private readonly globe: Globe,
    private readonly home: GeoRegion,
    private readonly local: LocalRegion,
    private readonly peer: string,
  ) {
    this.#waker = new Waker(local, peer);
  }

  start(): void {
    const { brokers } = this.local.shardMap;
    for (const { value } of brokers.rows()) this.#keepRelaying(value);
    brokers.onChange((_name, row, previous) => {
      if (row?.value.incarnation === previous?.value.incarnation) return;
      if (row) this.#keepRelaying(row.value);
      if (!previous) return;
      this.#relays.get(previous.value.incarnation)?.abort();
      this.#waker.wakeAll();
    });
  }

  #keepRelaying(broker: NodeRecord): void {
    const relay = new AbortController();
    this.#relays.set(broker.incarnation, relay);
    void keepRunning(relay.signal, () => this.#relay(broker, relay.signal), this.globe.world.failWith);
  }

  /** Resolves when either stream has ended. */
  async #relay({ address, incarnation }: NodeRecord, signal: AbortSignal): Promise<void> {
    const { globe, home, peer } = this;
    const { world } = globe;
    const link = globe.link(home.name, peer);
    if (world.kernel.nowMs < link.refusedUntilMs) return;
    const abroad = globe.region(peer);
    const { replicator } = abroad;
    const stream = new Stream(world, replicator.process, 'replying', ({ replying }) => {
      if (replicator.service) replicator.service.receive(home.name, replying);
      else replying.close();
    });
    link.carry(stream);
    const { promise: ended, resolve: end } = deferred();
    let feed: ReplyingEnd | undefined;
    let wakes: WakeLine | undefined;
    stream.sending.onClose = end;
    stream.sending.onFrame = ({ replies }) => {
      if (feed) {
        feed.send({ replies });
        return;
      }
      const { send } = (feed = this.#openFeed(home.brokerAt(address), abroad));
      feed.onClose = end;
      feed.onFrame = ({ updates, droppedTopics, wakeCredit }) => {
        wakes ??= this.#waker.addFeed(incarnation, (wakeTopics) => {
          send({ wakeTopics });
        });
        wakes.noteCredit(wakeCredit);
        for (const path of droppedTopics) this.#waker.wakeTopic(path);
        if (updates.length > 0) stream.sending.send({ updates });
      };
    };
    const keepAlive = setInterval(() => {
      if (!world.network.canTalk(home.replicator.host, replicator.host)) end();
    }, KEEP_ALIVE_MS);
    signal.addEventListener('abort', end as () => void);
    await ended;
    signal.removeEventListener('abort', end as () => void);
    clearInterval(keepAlive);
    wakes?.close();
    feed?.close();
    stream.sending.close();
  }

  #openFeed(node: BrokerNode, abroad: GeoRegion): ReplyingEnd {
    return new Stream(this.globe.world, node.process, 'sending', ({ sending }) => {
      this.#serveFeed(node, abroad, sending);
    }).replying;
  }

  /** Runs in the broker. */
  #serveFeed({ service: broker }: BrokerNode, abroad: GeoRegion, call: SendingEnd): void {
    const { home, peer } = this;
    const { world } = this.globe;
    if (!broker || broker.replication.feedLinks.isOpen(peer)) {
      call.close();
      return;
    }
    call.send({});
    const service = new FeedService(broker.replication, peer, (frame) => {
      for (const { serial, runs, cursors, relayedCursors } of frame.updates) {
        const entries = runs.map(({ origin, firstSequence }) => `${origin} from ${firstSequence}`).join(', ');
        world.trace(`update ${serial} for ${peer}: ${cursors.length}+${relayedCursors.length} cursors; ${entries}`);
        if (runs.some(({ origin }) => tagOf(origin) !== regionTag(home.name))) world.count('entries relayed');
      }
      call.send(frame);
    });
    call.onClose = service.close.bind(service);
    call.onFrame = (frame) => {
      for (const { serial, failure } of frame.replies) world.trace(`${peer} answers ${serial} ${failure}`);
      service.onFrame(frame);
      if (frame.replies.length > 0) world.facts.emit('feedAnswered', broker, home, abroad);
    };
  }
}
