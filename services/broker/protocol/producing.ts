import type { CloseProducer } from '../../../proto/generated/pulsar/CloseProducer.js';
import type { Producer as ProducerCommand } from '../../../proto/generated/pulsar/Producer.js';
import { checkName, TopicName } from '../../../lib/log/names.js';
import type { FieldReader } from '../../../lib/wire/field-reader.js';
import { MESSAGE_BYTES_MAX, ProtocolError } from '../../../lib/wire/frames.js';
import { toInt64 } from '../../../lib/wire/int64.js';
import { hasChecksum, isChecksumRight, withChecksum } from '../../../lib/wire/payload.js';
import { BrokerError, notSupported, toBrokerError } from '../errors.js';
import { isGo } from '../limits/client-ways.js';
import { SYSTEM_CLOCK } from '../limits/clock.js';
import type { BrokerParts } from '../parts.js';
import { producerNeed } from '../security/authorization/command-rules.js';
import { checkAutoSubscription } from '../topic/creation.js';
import { makeUpName, type ProducerTerms } from '../topic/producer-identity.js';
import type { Admission, Producer } from '../topic/producer.js';
import { Attachments } from './attachments.js';
import type { Connection } from './connection.js';
import { readMessageFacts, readSend, type MessageFacts, type SendCommand } from './hot-commands.js';
import { checkProperties } from './properties.js';
import { serveRequest } from './requests.js';
import { StaleWrites } from './stale-writes.js';
import { fingerprintOf } from './unanswered-sends.js';

/** Leaves room in the frame for the command that delivers the message. */
const PAYLOAD_BYTES_MAX = MESSAGE_BYTES_MAX + (9 << 10);
const UNREADABLE: MessageFacts = {
  nameAt: 0,
  nameEnd: 0,
  sequenceId: 0,
  highestSequenceId: 0,
  publishTime: 0,
  batchSize: 0,
  deliverAtTime: 0,
  isUnfinished: false,
  isEncrypted: false,
  namesRegions: false,
};

function refusalOf(command: SendCommand, payload: Buffer): BrokerError | undefined {
  if (payload.length > PAYLOAD_BYTES_MAX) {
    return new BrokerError(
      'notAllowed',
      `a message of ${payload.length} bytes is over the limit of ${MESSAGE_BYTES_MAX}`,
    );
  }
  if (command.isTransactional) return notSupported('transactions');
  return undefined;
}

function termsOf({ accessMode, topicEpoch, encrypted, metadata }: ProducerCommand): ProducerTerms {
  checkProperties('producer', metadata);
  return { accessMode, topicEpoch: Number(topicEpoch), isEncrypted: encrypted, metadata };
}

/** The producers of one connection, and their commands. */
export class Producing {
  readonly #producers = new Attachments<Producer>();
  #hasEvicted = false;
  /** Only for the Go client. */
  #staleWrites: StaleWrites | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly parts: BrokerParts,
  ) {}

  onProducer(command: ProducerCommand): void {
    const { connection } = this;
    const { requestId, producerId: id, topic } = command;
    const applicant = { link: connection, kind: 'producer', id, topic } as const;
    if (isGo(connection)) this.#staleWrites ??= this.#watchStaleWrites();
    serveRequest(connection, requestId, async () => {
      const attaching = this.#producers.attach(
        toInt64(command.producerId),
        () => this.parts.departures.admit(applicant, () => this.#open(command)),
        this.#announce.bind(this, requestId),
        (producer) =>
          this.parts.authorizer.hold(connection.caller, producerNeed(command), producer.dismiss.bind(producer)),
      );
      await attaching.catch((error: unknown) => {
        // This makes the client fail its pending sends.
        if (toBrokerError(error).kind === 'full') this.#staleWrites?.forget(toInt64(id));
        throw error;
      });
      return undefined;
    });
  }

  /** The reader is on the command's body. */
  onSend(reader: FieldReader, received: Buffer): void {
    const command = readSend(reader);
    const producer = this.#producers.get(command.producerId);
    if (!producer) {
      this.#staleWrites?.onDropped(command.producerId, fingerprintOf(command.sequenceId, received));
      // These were on their way when the producer was evicted. The client sends them again.
      if (this.#hasEvicted) return;
      throw new ProtocolError(`a send names producer ${command.producerId}, which does not exist`);
    }
    if (!producer.admission) throw new ProtocolError(`a send names producer ${command.producerId}, which is waiting`);
    if (this.#staleWrites?.letsThrough(command.producerId, fingerprintOf(command.sequenceId, received)) === false)
      return;
    const nowMs = this.connection.readAtMs;
    // Some clients discard a delivery that has no checksum.
    const payload = hasChecksum(received) ? received : withChecksum(received);
    if (isChecksumRight(payload)) {
      const facts = readMessageFacts(reader, payload);
      producer.send(command, facts, payload, nowMs, refusalOf(command, payload));
    } else {
      producer.send(
        command,
        UNREADABLE,
        payload,
        nowMs,
        new BrokerError('badChecksum', "the message's checksum is wrong"),
      );
    }
  }

  onCloseProducer({ producerId, requestId }: CloseProducer): void {
    const producer = this.#producers.take(toInt64(producerId));
    this.#staleWrites?.onClosedByClient(toInt64(producerId));
    serveRequest(this.connection, requestId, async () => {
      // If the log has failed, the sends that have no receipt say so; closing still succeeds.
      await producer?.settle().catch(() => undefined);
      producer?.close();
      return { success: { requestId } };
    });
  }

  get isEmpty(): boolean {
    return this.#producers.isEmpty;
  }

  closeAll(): void {
    this.#producers.closeAll();
    this.#staleWrites?.forgetAll();
  }

  #watchStaleWrites(): StaleWrites {
    return new StaleWrites({
      clock: SYSTEM_CLOCK,
      askForResends: (id) => this.#producers.get(id)?.askForResends(),
      closeConnection: this.connection.close.bind(this.connection),
    });
  }

  async #open(command: ProducerCommand): Promise<Producer> {
    const { catalog, topics, region, schemas, jobs } = this.parts;
    const topicName = TopicName.parse(command.topic);
    const isNewName = command.producerName === '';
    const name = isNewName ? makeUpName(region.name) : checkName('producer', command.producerName);
    const terms = termsOf(command);
    await catalog.checkWritable(topicName);
    const topic = await topics.serve(topicName, 'ifAllowed');
    topic.checkRoom();
    const schemaVersion = await schemas.admitProducer(topic, command.schema);
    if (command.initialSubscription && topicName.isPersistent) {
      await jobs.checkHoldsNoState(topicName, 'notAllowed');
      await topic.subscriptions.open({
        name: command.initialSubscription,
        isDurable: true,
        startOffset: () => {
          checkAutoSubscription(topic, command.initialSubscription, 'notAllowed');
          return Promise.resolve(0);
        },
      });
    }
    const id = toInt64(command.producerId);
    const onEvicted = (): void => {
      this.#hasEvicted = true;
      this.#producers.take(id);
      this.#staleWrites?.onEvicted(id);
    };
    const onReceipt = this.#staleWrites?.onReceipt.bind(this.#staleWrites, id);
    const identity = { link: this.connection, id, name, schemaVersion, onEvicted, onReceipt };
    return topic.producers.attach(identity, isNewName, terms);
  }

  /** One that has to wait gets two answers: that it is in the queue, and what came of it. */
  #announce(requestId: string, producer: Producer): void {
    const { outbox } = this.connection;
    const { id, name: producerName, schemaVersion } = producer.identity;
    const common = { requestId, producerName, schemaVersion };
    const tellAdmitted = ({ lastSequenceId, topicEpoch }: Admission): void => {
      const admitted = { ready: true, lastSequenceId: String(lastSequenceId), ...(topicEpoch >= 0 && { topicEpoch }) };
      outbox.send({ producerSuccess: { ...common, ...admitted } });
    };
    if (producer.admission) {
      tellAdmitted(producer.admission);
      return;
    }
    outbox.send({ producerSuccess: { ...common, ready: false, lastSequenceId: -1 } });
    producer.turn
      .then((admission) => {
        if (this.#producers.get(id) === producer) tellAdmitted(admission);
        else throw new BrokerError('tryAgain', 'the producer was closed as its turn came');
      })
      .catch((cause: unknown) => {
        const { serverError: error, message } = toBrokerError(cause);
        outbox.send({ error: { requestId, error, message } });
      });
  }
}
