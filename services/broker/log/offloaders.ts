import { status, type CallOptions, type requestCallback } from '@grpc/grpc-js';
import type { ColdReadReply } from '../../../proto/generated/geminga/ColdReadReply.js';
import type { ListSegmentsReply } from '../../../proto/generated/geminga/ListSegmentsReply.js';
import type { NodeRecord } from '../../../proto/generated/geminga/NodeRecord.js';
import type { OffloaderClient } from '../../../proto/generated/geminga/Offloader.js';
import type { SegmentSummary } from '../../../proto/generated/geminga/SegmentSummary.js';
import { Offloader } from '../../../proto/offloader.js';
import { splitBlocks } from '../../../lib/ledger/block.js';
import { targetToRecord, type Target } from '../../../lib/log/position.js';
import type { Mirror } from '../../../lib/metadata/mirror.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { dial, statusOf, unary } from '../../../lib/runtime/grpc.js';
import { BrokerError } from '../errors.js';

/** One life of a topic. */
export interface TopicLife {
  readonly topic: string;
  readonly origin: number;
}

const READ_TIMEOUT_MS = 60_000;
const OFFLOAD_TIMEOUT_MS = 60 * 60_000;

/** The broker's way to the bucket. A topic keeps to one offloader, so that its readers share that one's prefetch. */
export class Offloaders {
  readonly #clients = new Map<string, OffloaderClient>();

  constructor(private readonly nodes: Mirror<NodeRecord>) {}

  get isAnyRunning(): boolean {
    return this.nodes.rows().length > 0;
  }

  async read(life: TopicLife, target: Target, bytesMax: number, reader: string): Promise<Buffer[]> {
    const request = { ...life, target: targetToRecord(target), bytesMax, reader };
    const reply = await this.#call<ColdReadReply>(life, READ_TIMEOUT_MS, (client, options, done) =>
      client.read(request, options, done),
    );
    return splitBlocks(reply.blocks);
  }

  async offload(life: TopicLife, endOffset: number): Promise<void> {
    await this.#call(life, OFFLOAD_TIMEOUT_MS, (client, options, done) =>
      client.offload({ ...life, endOffset }, options, done),
    );
  }

  /** Oldest first: the newest ones, or else the first ones from `startOffset` on. */
  async listSegments(life: TopicLife, countMax: number, startOffset?: number): Promise<SegmentSummary[]> {
    const request = { ...life, countMax, isForward: startOffset !== undefined, startOffset: startOffset ?? 0 };
    const reply = await this.#call<ListSegmentsReply>(life, READ_TIMEOUT_MS, (client, options, done) =>
      client.listSegments(request, options, done),
    );
    return reply.segments;
  }

  close(): void {
    for (const client of this.#clients.values()) client.close();
    this.#clients.clear();
  }

  async #call<Reply>(
    life: TopicLife,
    timeoutMs: number,
    start: (client: OffloaderClient, options: CallOptions, done: requestCallback<Reply>) => unknown,
  ): Promise<Reply> {
    const addresses = this.nodes.rows().map((node) => node.value.address);
    addresses.sort();
    for (const [address, client] of this.#clients) {
      if (!addresses.includes(address) && this.#clients.delete(address)) client.close();
    }
    // An origin's low bits are the same throughout a region, so a prime mixes the rest in.
    const first = (life.origin % 1_000_003) % Math.max(1, addresses.length);
    let failure = 'no offloader is running';
    for (const address of [...addresses.slice(first), ...addresses.slice(0, first)]) {
      const client = this.#clients.get(address) ?? dial(Offloader, address);
      this.#clients.set(address, client);
      try {
        return await unary<Reply>((done) => start(client, { deadline: Date.now() + timeoutMs }, done));
      } catch (error) {
        failure = messageOf(error);
        if (statusOf(error) !== status.UNAVAILABLE) break;
      }
    }
    throw new BrokerError('tryAgain', `cannot use the archive of ${life.topic}: ${failure}`);
  }
}
