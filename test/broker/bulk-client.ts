// Millions of unbatched messages and single acks, which no ordinary client sends quickly enough for a test.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { crc32c } from '@node-rs/crc32';
import { deferred, type Deferred } from '../../lib/runtime/async.js';
import { decodeCommand, encodeCommand, type OutgoingCommand } from '../../lib/wire/commands.js';
import { DELIMITED, FieldReader, tag, VARINT } from '../../lib/wire/field-reader.js';
import { FrameSplitter } from '../../lib/wire/frames.js';
import { writeVarint } from '../../lib/wire/varint.js';
import type { LocalCluster } from '../support/local-cluster.js';

const [SEND, SEND_RECEIPT, MESSAGE, ACK] = [6, 7, 9, 10];
const BODY_BYTES = 32;
const SENDS_A_WRITE = 2000;
const UNANSWERED_SENDS_MAX = 20_000;
const PERMITS = 20_000;

/** Asks a broker that is running who owns a topic of `public/default`. */
export async function ownerOf(cluster: LocalCluster, region: string, topic: string) {
  const asked = cluster.processes(region, 'broker').find(({ name }) => cluster.pid(region, name)) ?? assert.fail();
  const adminPort = asked.command[asked.command.indexOf('--admin-port') + 1] ?? '';
  const response = await fetch(`http://127.0.0.1:${adminPort}/lookup/v2/topic/persistent/public/default/${topic}`);
  assert(response.ok);
  const { brokerUrl, httpUrl } = (await response.json()) as { brokerUrl: string; httpUrl: string };
  const { name } = cluster.processAt(new URL(brokerUrl).host);
  return { name, pid: cluster.pid(region, name) ?? assert.fail(), serviceUrl: brokerUrl, adminUrl: httpUrl };
}

/** Writes protobuf fields of one byte's tag, and messages of under 128 bytes. */
class Writer {
  at = 0;

  constructor(readonly bytes: Buffer) {}

  number(field: number, value: number): void {
    this.bytes[this.at] = field < 16 ? tag(field, VARINT) : 0x80 | tag(field, VARINT);
    if (field >= 16) this.bytes[++this.at] = 1;
    this.at = writeVarint(this.bytes, this.at + 1, value);
  }

  /** Returns what `end` takes. */
  begin(field: number): number {
    this.bytes[this.at] = tag(field, DELIMITED);
    return (this.at += 2);
  }

  end(begunAt: number): void {
    this.bytes[begunAt - 1] = this.at - begunAt;
  }
}

abstract class BulkClient {
  readonly socket: Socket;
  /** How many commands of each type have come. */
  readonly #counts = new Map<string, number>();
  #progress: Deferred<void> = deferred();
  #failure: Error | undefined;

  protected constructor(serviceUrl: string) {
    const { hostname, port } = new URL(serviceUrl);
    this.socket = connect(Number(port), hostname).setNoDelay();
    const splitter = new FrameSplitter({
      onFrame: (bytes, commandAt, payloadAt, end) => {
        if (this.takes(bytes, commandAt, payloadAt, end)) return;
        const command = decodeCommand(bytes.subarray(commandAt, payloadAt));
        const refusal = command.error ?? command.sendError ?? command.ackResponse;
        if (refusal?.message) this.#failure = new Error(refusal.message);
        if (command.type === 'ping') this.write({ pong: {} });
        this.#counts.set(command.type, this.count(command.type) + 1);
      },
    });
    const tell = () => {
      this.#progress.resolve();
      this.#progress = deferred();
    };
    this.socket.on('data', (chunk: Buffer) => {
      splitter.push(chunk);
      this.afterRead?.();
      tell();
    });
    this.socket.on('error', () => undefined);
    this.socket.on('close', () => {
      this.#failure ??= new Error('the connection has closed');
      tell();
    });
  }

  /** The condition is looked at after each read. */
  async until(holds: () => boolean): Promise<void> {
    while (!holds()) {
      if (this.#failure) throw this.#failure;
      await this.#progress.promise;
    }
  }

  async close(): Promise<void> {
    if (!this.socket.closed) await once(this.socket.destroy(), 'close');
  }

  protected abstract takes(bytes: Buffer, commandAt: number, payloadAt: number, end: number): boolean;
  protected afterRead?(): void;

  protected count(type: string): number {
    return this.#counts.get(type) ?? 0;
  }

  protected write(command: OutgoingCommand): void {
    this.socket.write(encodeCommand(command, 0));
  }

  protected async attach(command: OutgoingCommand, answer: string): Promise<void> {
    this.write({ connect: { clientVersion: 'test', protocolVersion: 21 } });
    await this.until(() => this.count('connected') > 0);
    this.write(command);
    await this.until(() => this.count(answer) > 0);
  }
}

export class BulkProducer extends BulkClient {
  #sent = 0;
  #receipts = 0;

  static async open(serviceUrl: string, topic: string): Promise<BulkProducer> {
    const producer = new BulkProducer(serviceUrl);
    await producer.attach({ producer: { topic, producerId: 1, requestId: 1 } }, 'producerSuccess');
    return producer;
  }

  /** Resolves once all have their receipts. A time of 0 is none. Each body ends with its message's time. */
  async send(count: number, dueMsOf: (index: number) => number = () => 0): Promise<void> {
    for (let index = 0; index < count;) {
      await this.until(() => this.#sent - this.#receipts < UNANSWERED_SENDS_MAX);
      const lot = Math.min(SENDS_A_WRITE, count - index);
      const writer = new Writer(Buffer.alloc(lot * (BODY_BYTES + 64)));
      const nowMs = Date.now();
      for (const end = index + lot; index < end; index++) this.#encodeSend(writer, nowMs, dueMsOf(index));
      this.socket.write(writer.bytes.subarray(0, writer.at));
    }
    await this.until(() => this.#receipts === this.#sent);
  }

  protected takes(bytes: Buffer, commandAt: number): boolean {
    return bytes[commandAt + 1] === SEND_RECEIPT && ++this.#receipts > 0;
  }

  #encodeSend(writer: Writer, nowMs: number, dueMs: number): void {
    const { bytes, at: frameAt } = writer;
    writer.at += 8;
    writer.number(1, SEND);
    const sendAt = writer.begin(SEND);
    writer.number(1, 1);
    writer.number(2, this.#sent);
    writer.end(sendAt);
    const payloadAt = writer.at;
    writer.at += 10;
    const nameAt = writer.begin(1);
    bytes[writer.at++] = 'p'.charCodeAt(0);
    writer.end(nameAt);
    writer.number(2, this.#sent++);
    writer.number(3, nowMs);
    if (dueMs > 0) writer.number(19, dueMs);
    bytes.writeUInt32BE(writer.at - payloadAt - 10, payloadAt + 6);
    writer.at = bytes.writeDoubleBE(dueMs, writer.at + BODY_BYTES - 8);
    bytes.writeUInt16BE(0x0e01, payloadAt);
    bytes.writeUInt32BE(crc32c(bytes.subarray(payloadAt + 6, writer.at)), payloadAt + 2);
    bytes.writeUInt32BE(writer.at - frameAt - 4, frameAt);
    bytes.writeUInt32BE(payloadAt - frameAt - 8, frameAt + 4);
  }
}

/** A Shared consumer of what a `BulkProducer` has sent. Each read's acks go in one command, which asks for a receipt. */
export class BulkConsumer extends BulkClient {
  received = 0;
  /** Says whether to acknowledge the message. */
  onMessage: (offset: number, dueMs: number) => boolean = () => true;
  readonly #reader = new FieldReader();
  /** The ids to acknowledge, each as a field of an Ack. */
  readonly #ids = Buffer.alloc(PERMITS * 40);
  #idsEnd = 0;
  #ackCommands = 0;
  #granted = 0;

  static async open(serviceUrl: string, topic: string, subscription: string, onMessage?: BulkConsumer['onMessage']) {
    const consumer = new BulkConsumer(serviceUrl);
    if (onMessage) consumer.onMessage = onMessage;
    const subscribe = { topic, subscription, consumerId: 1, requestId: 1 };
    await consumer.attach({ subscribe: { ...subscribe, type: 'Shared', initialPosition: 'earliest' } }, 'success');
    consumer.#grant();
    return consumer;
  }

  /** Resolves once every ack so far has its receipt. */
  settle(): Promise<void> {
    const commands = this.#ackCommands;
    return this.until(() => this.count('ackResponse') >= commands);
  }

  protected takes(bytes: Buffer, commandAt: number, payloadAt: number, end: number): boolean {
    if (bytes[commandAt + 1] !== MESSAGE) return false;
    const reader = this.#reader.reset(bytes, commandAt + 3, payloadAt);
    reader.delimitedEnd();
    for (let fieldTag; (fieldTag = reader.number()) !== tag(2, DELIMITED);) reader.skip(fieldTag);
    const [idAt, idEnd] = [reader.at, reader.delimitedEnd()];
    for (let fieldTag; (fieldTag = reader.number()) !== tag(2, VARINT);) reader.skip(fieldTag);
    this.received++;
    if (!this.onMessage(reader.number(), bytes.readDoubleBE(end - 8))) return true;
    const ids = this.#ids;
    ids[this.#idsEnd++] = tag(3, DELIMITED);
    for (let at = idAt; at < idEnd; at++) ids[this.#idsEnd++] = bytes[at] ?? 0;
    return true;
  }

  protected override afterRead(): void {
    if (this.#granted > 0 && this.#granted - this.received <= PERMITS / 2) this.#grant();
    if (this.#idsEnd === 0) return;
    // Consumer 1, individual, request 2.
    const fields = [tag(1, VARINT), 1, tag(2, VARINT), 0, tag(8, VARINT), 2];
    const head = Buffer.alloc(32);
    head.set([tag(1, VARINT), ACK, tag(ACK, DELIMITED)], 8);
    const fieldsAt = writeVarint(head, 11, fields.length + this.#idsEnd);
    head.set(fields, fieldsAt);
    const frame = Buffer.concat([head.subarray(0, fieldsAt + fields.length), this.#ids.subarray(0, this.#idsEnd)]);
    frame.writeUInt32BE(frame.length - 4, 0);
    frame.writeUInt32BE(frame.length - 8, 4);
    this.socket.write(frame);
    this.#idsEnd = 0;
    this.#ackCommands++;
  }

  #grant(): void {
    const permits = this.received + PERMITS - this.#granted;
    this.#granted += permits;
    this.write({ flow: { consumerId: 1, permits } });
  }
}
