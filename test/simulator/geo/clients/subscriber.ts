import assert from 'node:assert/strict';
import type { TopicName } from '../../../../lib/log/names.js';
import { ackSetToBits, type Command } from '../../../../lib/wire/commands.js';
import type { SubscribeInput } from '../../../../proto/generated/pulsar/Subscribe.js';
import type { EntryId } from '../../../../services/broker/topic/message-ids.js';
import type { Message, Send, Sends } from '../checkers/sends.js';
import type { Globe } from '../globe.js';
import type { GeoRegion } from '../region.js';
import { WireClient } from './wire-client.js';

const PERMITS = 100_000;
export const EARLIEST: EntryId = { stamp: -1, offset: -1 };

export const toWireId = ({ stamp, offset }: EntryId) => ({ ledgerId: stamp, entryId: offset });

export interface Delivery {
  readonly id: EntryId;
  readonly send: Send;
  /** Those that the broker does not mark as acknowledged. */
  readonly messages: readonly Message[];
}

/** A consumer or a reader, up to where it has a delivery in hand. */
export abstract class Subscriber extends WireClient {
  constructor(
    globe: Globe,
    protected readonly sends: Sends,
    topic: TopicName,
    name: string,
    region?: GeoRegion,
  ) {
    super(globe, topic, name, region);
  }

  protected abstract onDelivery(delivery: Delivery): void;

  protected subscribe(terms: SubscribeInput, onAttached?: () => void): void {
    const common = {
      topic: this.topic.full,
      consumerId: 1,
      consumerName: this.name,
      initialPosition: 'earliest',
    } as const;
    this.askToAttach(
      (requestId) => ({ subscribe: { ...common, ...terms, requestId } }),
      () => {
        this.write({ flow: { consumerId: 1, permits: PERMITS } });
        onAttached?.();
      },
    );
  }

  protected onCommand({ delivery }: Command, payload: Buffer): void {
    const send = delivery && this.sends.delivered(this.topic, this.region, payload);
    if (!send) return;
    const { ledgerId, entryId } = delivery.messageId ?? assert.fail('a delivery has no id');
    const pending = delivery.ackSet.length > 0 ? ackSetToBits(delivery.ackSet) : -1n;
    const messages = send.messages.filter(({ index }) => (pending >> BigInt(index)) & 1n);
    this.world.trace(`gets ${messages.map(({ label }) => label).join(' ')} as ${ledgerId}:${entryId}`);
    this.onDelivery({ id: { stamp: Number(ledgerId), offset: Number(entryId) }, send, messages });
  }
}
