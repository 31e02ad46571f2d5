import type { TopicName } from '../../../../lib/log/names.js';
import type { Command } from '../../../../lib/wire/commands.js';
import { encodePayload } from '../../../../lib/wire/payload.js';
import type { Send, Sends } from '../checkers/sends.js';
import { REGIONS, type Globe } from '../globe.js';
import type { GeoRegion } from '../region.js';
import { WireClient } from './wire-client.js';

const PENDING_MAX = 12;
const KEYS = ['a', 'b', 'c', 'd', 'e'];

/** Sends the same bytes again, wherever it next connects, for whatever has no receipt. */
export class GeoProducer extends WireClient {
  readonly #namingShare = this.world.random.pick([0, 0, 0.3]);
  readonly #batchShare = this.world.random.pick([0, 0.3, 0.8]);
  readonly #delayedShare = this.world.random.pick([0, 0, 0.2]);
  #pending: Send[] = [];
  #receipted = new Map<GeoRegion, Send[]>();
  #nextSequenceId = 0;

  constructor(
    globe: Globe,
    private readonly sends: Sends,
    topic: TopicName,
    name: string,
  ) {
    super(globe, topic, name);
    this.process.skewMs = this.world.random.between(-5000, 5000);
  }

  get pendingCount(): number {
    return this.#pending.length;
  }

  publish(delayMs: number): void {
    this.later(delayMs, () => {
      if (this.#pending.length >= PENDING_MAX) return;
      const send = this.#compose();
      this.#pending.push(send);
      if (!this.isAttached) return;
      if (this.#pending.length === 1) this.#awaitReceipts();
      this.#transmit(send);
    });
  }

  /** The program starts afresh under the same name, and counts from 0 again. */
  restartIn(regionName: string): void {
    this.later(0, () => {
      this.world.trace('is restarted');
      this.#pending = [];
      this.#receipted = new Map();
      this.#nextSequenceId = 0;
    });
    this.switchTo(regionName);
  }

  protected attach(): void {
    this.askToAttach(
      (requestId) => ({ producer: { topic: this.topic.full, producerId: 1, requestId, producerName: this.name } }),
      () => {
        // Under the zero-loss policy, one that names only a lost region waits until its program gives up.
        this.#pending = this.#pending.filter(({ named }) => named.length === 0 || this.world.random.chance(0.8));
        this.#awaitReceipts();
        for (const send of this.#pending) this.#transmit(send);
      },
    );
  }

  protected onCommand({ sendReceipt, sendError }: Command): void {
    const answer = sendReceipt ?? sendError;
    if (!answer) return;
    const [send] = this.#pending;
    if (send?.sequenceId !== Number(answer.sequenceId)) {
      this.world.fail('order', `${this.name} got an answer for sequence id ${answer.sequenceId} out of turn`);
      return;
    }
    if (sendError) {
      this.world.trace(`is refused ${send.label}: ${sendError.message}`);
      this.world.count('send refused');
      if (sendError.error === 'NotAllowedError') this.#pending.shift();
      this.switchTo(this.region.name, 200);
      return;
    }
    this.#pending.shift();
    this.#receipted.set(this.region, [...(this.#receipted.get(this.region) ?? []), send]);
    this.sends.receipted(send, this.region);
    this.#awaitReceipts();
  }

  #compose(): Send {
    const { random } = this.world;
    const label = this.sends.nextLabel();
    const sequenceId = this.#nextSequenceId;
    const batchSize = random.chance(this.#batchShare) ? random.between(1, 4) : 0;
    const named = random.chance(this.#namingShare) ? REGIONS.filter(() => random.chance(0.5)) : [];
    const publishTime = Date.now();
    this.#nextSequenceId += batchSize || 1;
    const metadata = {
      producerName: this.name,
      sequenceId,
      publishTime,
      partitionKey: random.pick(KEYS),
      replicateTo: named,
      ...(batchSize > 0 && { batchSize, highestSequenceId: this.#nextSequenceId - 1 }),
      ...(batchSize === 0 &&
        random.chance(this.#delayedShare) && { deliverAtTime: publishTime + random.scaled(1, 8000) }),
    };
    const payload = encodePayload(metadata, Buffer.alloc(random.scaled(8, 400), `${label} `));
    return this.sends.add({ label, topic: this.topic, sequenceId, batchSize, named, payload });
  }

  #awaitReceipts(): void {
    this.expectWithin(this.#pending.length > 0 ? this.world.random.scaled(1000, 15_000) : undefined);
  }

  #transmit(send: Send): void {
    const { sequenceId, batchSize, payload } = send;
    const ahead = this.#pending.slice(0, this.#pending.indexOf(send));
    this.sends.transmitted(send, this.region, [...(this.#receipted.get(this.region) ?? []), ...ahead]);
    const batch = batchSize > 0 && { messageCount: batchSize, highestSequenceId: sequenceId + batchSize - 1 };
    this.write({ send: { producerId: 1, sequenceId, ...batch } }, payload);
  }
}
