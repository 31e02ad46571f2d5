import { status, type ClientDuplexStream } from '@grpc/grpc-js';
import type { NodeRecord } from '../../proto/generated/geminga/NodeRecord.js';
import type { ReplyFrame, ReplyFrameInput } from '../../proto/generated/geminga/ReplyFrame.js';
import type { TopicReplyInput } from '../../proto/generated/geminga/TopicReply.js';
import type { UpdateFrame } from '../../proto/generated/geminga/UpdateFrame.js';
import { BrokerReplication, CLAIM_HEADER, REGION_HEADER, Replicator } from '../../proto/replication.js';
import { pause } from '../../lib/runtime/async.js';
import type { GrpcConnection } from '../../lib/runtime/grpc-connection.js';
import { dial, headers, statusOf } from '../../lib/runtime/grpc.js';
import type { Bandwidth } from './bandwidth.js';
import type { Crew } from './crew.js';
import type { LocalRegion } from './local-region.js';
import { entryBytesOf, Packer, Replicate } from './packing.js';
import type { PeerCall } from './peer-dialer.js';
import type { PeerLink } from './peer-link.js';
import type { SchemaSharer } from './schema-sharing.js';
import { SendWindow } from './send-window.js';
import { lifetimeOf, within } from './streams.js';
import type { Waker } from './waker.js';

/** How often a replicator looks whether a feed has been dealt to it, and how often whether no one has the feed. */
const LOOK_MS = 200;
const STAND_BY_MS = 1000;
/** Two replicators that disagree, because one is cut off from etcd, take a feed from each other no more often. */
const YIELD_MS = 5000;
const RETURN_MS_MIN = 5000;
const RETURN_MS_MAX = 300_000;

export interface Peer {
  readonly link: PeerLink;
  readonly waker: Waker;
  readonly schemas: SchemaSharer;
  readonly bandwidth: Bandwidth;
  readonly isCompressed: () => boolean;
}

type FeedStream = ClientDuplexStream<ReplyFrameInput, UpdateFrame>;
type PeerStream = ClientDuplexStream<Buffer, ReplyFrame>;

/**
 * Carries one broker's feed to one peer, or stands by while another replicator does. The broker lets one have it at a
 * time, and any of them may: who is dealt a feed decides only how the work is spread.
 */
export class FeedRelay {
  #claimFromMs = 0;
  #returnMs = RETURN_MS_MIN;

  constructor(
    private readonly local: LocalRegion,
    private readonly crew: Crew,
    private readonly broker: NodeRecord,
    private readonly peer: Peer,
  ) {}

  /** Resolves when the feed should be opened anew, and rejects on a failure. */
  async run(signal: AbortSignal): Promise<void> {
    const { link } = this.peer;
    for (;;) {
      await link.whenConnected(signal);
      const standByUntilMs = performance.now() + STAND_BY_MS;
      while (!this.#isClaiming && performance.now() < standByUntilMs && !signal.aborted) await pause(LOOK_MS, signal);
      const lost = await link.whenConnected(signal);
      signal.throwIfAborted();
      try {
        await within([signal], (carrying) => this.#carry(lost, carrying));
        return;
      } catch (error) {
        const code = statusOf(error);
        // A peer that is lost is the link's to report, and needs no back-off here.
        if (code === status.ABORTED || code === status.ALREADY_EXISTS) this.#yield(code);
        else if (!lost.aborted) throw error;
      }
    }
  }

  get #isClaiming(): boolean {
    return performance.now() >= this.#claimFromMs && this.crew.isDealt(this.peer.link.peer, this.broker.incarnation);
  }

  /** Where among the peer's addresses this feed belongs. */
  get #slot(): number {
    return this.local.region.tag + this.crew.slotOf(this.broker.incarnation);
  }

  /** A broker of an earlier release refuses a claim too. */
  #yield(code: status): void {
    if (code === status.ABORTED || this.#isClaiming) this.#claimFromMs = performance.now() + YIELD_MS;
  }

  async #carry(lost: AbortSignal, signal: AbortSignal): Promise<void> {
    const { link } = this.peer;
    const client = dial(BrokerReplication, this.broker.address, this.local.tls);
    const feed = client.feed(headers({ [REGION_HEADER]: link.peer, ...(this.#isClaiming && { [CLAIM_HEADER]: '1' }) }));
    const feedLife = lifetimeOf(feed, signal);
    feed.once('data', () => feed.pause());
    try {
      await feedLife.opened;
      const start = (connection: GrpcConnection): PeerStream =>
        connection
          .client(Replicator)
          .makeBidiStreamRequest(
            Replicate.path,
            (bytes: Buffer) => bytes,
            Replicate.responseDeserialize,
            link.metadata,
          );
      const relay = async (): Promise<void> => {
        const call = await within([signal, lost], (dialing) =>
          link.dialer.open<PeerStream, ReplyFrame>(this.#slot, start, dialing, () => undefined),
        );
        try {
          signal.throwIfAborted();
          this.local.logger.info(`carrying the feed of ${this.broker.serviceUrl} to ${call.connection.address}`);
          this.#join(feed, call, signal);
          await Promise.race([call.ended, this.#awaitOwnEndpoint(call.connection.address, signal)]);
        } finally {
          call.connection.close();
        }
      };
      await Promise.race([relay(), feedLife.ended]);
    } finally {
      client.close();
    }
  }

  /** Nothing is queued here: the broker is told how much to send. */
  #join(feed: FeedStream, { stream, greeting }: PeerCall<PeerStream, ReplyFrame>, signal: AbortSignal): void {
    const { link, waker, schemas, bandwidth, isCompressed } = this.peer;
    const packer = new Packer(greeting.canUnpack === true);
    const window = new SendWindow();
    let toldBytes: number | undefined;
    const answer = (replies: TopicReplyInput[] = []): void => {
      const spareBytes = bandwidth.spareBytes;
      const windowBytes = spareBytes > 0 ? Math.min(window.bytes, window.inFlightBytes + spareBytes) : 0;
      if (replies.length > 0 || windowBytes !== toldBytes) feed.write({ replies, windowBytes });
      toldBytes = windowBytes;
    };
    answer();
    const wakes = waker.addFeed(this.broker.incarnation, (wakeTopics) => feed.write({ wakeTopics }));
    signal.addEventListener('abort', wakes.close.bind(wakes));
    signal.addEventListener('abort', bandwidth.onRefill(answer));

    feed.on('data', ({ updates, droppedTopics, wakeCredit }: UpdateFrame) => {
      wakes.noteCredit(wakeCredit);
      for (const path of droppedTopics) waker.wakeTopic(path);
      const nowMs = performance.now();
      const refusals: TopicReplyInput[] = [];
      for (const update of updates) {
        const { topic, serial, runs } = update;
        if (runs.length > 0 && schemas.hurryIfOwed(topic)) {
          // No consumer may meet a message ahead of its schema. The feed tries again, and the cursors go on.
          refusals.push({ topic, serial, failure: `the topic's schemas have not reached ${link.peer} yet` });
          update.runs = [];
        }
        window.onSent(serial, entryBytesOf(update), nowMs);
      }
      if (updates.length === 0) return;
      const frame = isCompressed() ? packer.encode(updates) : Replicate.requestSerialize({ updates });
      stream.write(frame);
      bandwidth.spend(frame.length);
      answer(refusals);
    });
    stream.on('data', ({ replies }: ReplyFrame) => {
      const nowMs = performance.now();
      for (const { serial } of replies) window.onReply(serial, nowMs);
      answer(replies);
    });
    feed.resume();
  }

  /**
   * Resolves when the feed is at a substitute and its own endpoint answers, or when the signal aborts. It looks less
   * often after each move, since a name may give other addresses every time.
   */
  async #awaitOwnEndpoint(current: string, signal: AbortSignal): Promise<void> {
    const { dialer, attend } = this.peer.link;
    for (;;) {
      await pause(this.#returnMs, signal);
      if (signal.aborted) return;
      const endpoints = await dialer.endpoints();
      const own = endpoints[this.#slot % endpoints.length];
      if (!own || own.address === current) continue;
      const probe = await dialer.openAt(own, attend, signal).catch(() => undefined);
      if (!probe) continue;
      probe.connection.close();
      this.#returnMs = Math.min(RETURN_MS_MAX, 2 * this.#returnMs);
      return;
    }
  }
}
