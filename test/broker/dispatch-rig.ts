import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pino } from 'pino';
import type { MessageMetadataInput } from '../../proto/generated/pulsar/MessageMetadata.js';
import { sealBlock } from '../../lib/ledger/block.js';
import { heldFrom, type Gap } from '../../lib/log/gaps.js';
import { TopicName } from '../../lib/log/names.js';
import { LOG_START } from '../../lib/log/position.js';
import { encodeTopicBlock, TopicBlock } from '../../lib/log/topic-block.js';
import { DEFAULT_POLICIES, type Policies } from '../../lib/metadata/policies.js';
import type { OutgoingCommand } from '../../lib/wire/commands.js';
import { TopicCursors } from '../../services/broker/cursors/topic-cursors.js';
import { TopicState } from '../../services/broker/cursors/topic-state.js';
import type { ReadableLog } from '../../services/broker/dispatch/sources.js';
import type { Outbox } from '../../services/broker/protocol/outbox.js';
import type { ClientLink } from '../../services/broker/topic/client-link.js';
import type { Consumer, ConsumerIdentity } from '../../services/broker/topic/consumer.js';
import { Subscription, type SubscribedTopic } from '../../services/broker/topic/subscription.js';
import { payloadOf } from './raw-client.js';

const ORIGIN = 2 ** 50;
const RUN = { origin: ORIGIN, firstOffset: 0, firstSequence: 1, endOffset: Infinity, vectorBefore: new Map() };

export interface Member {
  readonly consumer: Consumer;
  /** The offsets that it has been sent, in order. */
  readonly received: number[];
  readonly told: OutgoingCommand[];
}

/** One subscription over a log in memory, so that a test orders every event by hand. */
export class DispatchRig implements ReadableLog {
  gaps: Gap[] = [];
  readonly cursors: TopicCursors;
  readonly topic: { -readonly [Key in keyof SubscribedTopic]: SubscribedTopic[Key] };
  readonly subscription: Subscription;
  endOffset = 0;
  /** Whether a block has to be fetched. */
  isCold = () => false;
  /** A write of the cursor log. */
  save = () => Promise.resolve();
  onDelivery: (member: Member, offset: number, redeliveryCount: number) => void = () => undefined;
  readonly #blockOf: TopicBlock[] = [];

  constructor(policies: Partial<Policies> = {}, topic = 'topic') {
    const log = { noteChange: () => undefined, save: () => this.save(), release: () => undefined };
    const cursors = (this.cursors = new TopicCursors(new TopicState(ORIGIN), log, 'east', () => undefined));
    this.topic = {
      name: TopicName.parse(topic),
      reader: this,
      ids: { isOurs: () => true },
      policies: { ...DEFAULT_POLICIES, ...policies },
      logger: pino({ level: 'silent' }),
      checkOpen: () => undefined,
    };
    this.subscription = new Subscription(this.topic, cursors.create('s', new Map()), cursors, () => undefined);
  }

  get vector() {
    return new Map([[ORIGIN, this.endOffset]]);
  }

  /** Appends one block. */
  publish(messages: readonly (MessageMetadataInput | Buffer)[]): void {
    const entries = messages.map((message) => ({
      payload: Buffer.isBuffer(message) ? message : payloadOf(0, '', message),
      batchSize: Buffer.isBuffer(message) ? 0 : (message.batchSize ?? 0),
      originTime: Date.now(),
      publishTime: 0,
    }));
    const bytes = encodeTopicBlock(
      { offset: this.endOffset, messages: 0, time: 0, vector: this.vector },
      ORIGIN,
      entries,
    );
    sealBlock(bytes, {
      ledgerId: ORIGIN,
      firstEntry: 0,
      entryCount: entries.length,
      lastAddConfirmed: -1,
      ledgerBytes: 0,
      mayUseReserve: false,
    });
    const block = new TopicBlock(bytes);
    while (this.endOffset < block.endOffset) this.#blockOf[this.endOffset++] = block;
    this.subscription.resume();
  }

  blockAt = (offset: number) => this.#blockOf[offset] ?? assert.fail();

  /** As retention does, with all that there is. */
  trim(): void {
    const end = { ...LOG_START, offset: this.endOffset, vector: this.vector };
    this.gaps = [{ start: LOG_START, end, lastLedgerId: ORIGIN }];
  }

  join(identity: Partial<ConsumerIdentity>, permits = 0): Member {
    const [received, told]: [number[], OutgoingCommand[]] = [[], []];
    const outbox: Pick<Outbox, 'send' | 'deliver'> = {
      send: (command) => told.push(command),
      deliver: (_to, _stamp, offset, redeliveryCount) => {
        received.push(offset);
        this.onDelivery(member, offset, redeliveryCount);
      },
    };
    const link = { outbox, hasRoom: () => true, takesEndOfTopic: true } as unknown as ClientLink;
    const defaults = {
      link,
      id: 1,
      name: 'same',
      type: 'Shared',
      priority: 0,
      epoch: -1,
      onEvicted: () => undefined,
    } as const;
    const member = { consumer: this.subscription.attach({ ...defaults, ...identity }), received, told };
    member.consumer.grant(permits);
    return member;
  }

  ack({ consumer }: Member, offsets: readonly number[], pending?: bigint): void {
    assert(
      !this.subscription.acknowledge(
        consumer,
        offsets.map((offset) => ({ stamp: ORIGIN, offset, pending })),
        false,
      ),
    );
  }

  nack({ consumer }: Member, offsets: readonly number[]): void {
    this.subscription.redeliver(
      consumer,
      offsets.map((offset) => ({ stamp: ORIGIN, offset })),
    );
  }

  /** Unless a test says otherwise, every read and write here is a promise that is already settled, so one turn sees them all out. */
  settle = () => nextTurn();

  heldFrom = (offset: number) => heldFrom(this.gaps, offset);
  cached = (offset: number) => (this.isCold() ? undefined : this.#blockOf[offset]);
  fetch = (offset: number) => Promise.resolve(this.blockAt(offset));
  find: ReadableLog['find'] = (target) =>
    Promise.resolve(target.kind === 'vector' ? (target.covered.get(ORIGIN) ?? 0) : assert.fail());
  runAt = () => RUN;
  learnRunAt = () => Promise.resolve(RUN);
  vectorAt = (offset: number) => Promise.resolve(new Map([[ORIGIN, offset]]));
  readAhead = () => undefined;
  learn = () => undefined;
}
