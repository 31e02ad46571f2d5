import { fileURLToPath } from 'node:url';
import protobuf from 'protobufjs';
import { DELIMITED, tag, VARINT } from '../../lib/wire/field-reader.js';
import { MESSAGE_BYTES_MAX } from '../../lib/wire/frames.js';
import { withChecksum } from '../../lib/wire/payload.js';
import type { Random } from '../simulator/world/random.js';

export interface FuzzFrame {
  readonly bytes: Buffer;
  /** If it is a request that the broker must answer, unless it closes the connection. */
  readonly requestId?: number;
  /** Its sizes are wrong, so nothing after it is understood. */
  readonly breaksFraming?: boolean;
}

/** What lets made-up commands get past the broker's first checks. */
export interface Vocabulary {
  readonly topics: readonly string[];
  /** The ledger parts of the ids that the broker has given out. */
  readonly stamps: readonly string[];
}

const root = protobuf.loadSync(fileURLToPath(new URL('../../proto/pulsar.proto', import.meta.url))).resolveAll();
const COMMAND = root.lookupType('pulsar.Command');
const METADATA = root.lookupType('pulsar.MessageMetadata');
const BODIES = COMMAND.fieldsArray.filter(({ name }) => name !== 'type');
const REQUESTS =
  /^(subscribe|producer|unsubscribe|close|partitions$|lookup$|consumerStats$|seek|get(?!.*Response)|watchTopics$)(?!Success)/;
const USUAL = [
  ...BODIES.filter(({ name }) => REQUESTS.test(name)).map(({ name }) => name),
  ...Object.entries({ send: 20, ack: 8, flow: 5, redeliver: 3, subscribe: 2, producer: 2, pong: 1 }).flatMap(
    ([name, weight]) => Array<string>(weight).fill(name),
  ),
];
const EDGES = [7n, 8n, 16n, 20n, 31n, 32n, 48n, 53n, 63n].flatMap((bits) => [
  2n ** bits - 1n,
  2n ** bits,
  -(2n ** bits),
]);
const ODD_TEXTS = ['', '\0', '..', 'a/b', '%', '__proto__', '\u{1f4a5}', '(a+)+$', '[', '.*', 'x'.repeat(256)];
const SCHEMAS = [
  '"string"',
  '{"type":"record","name":"R","fields":[{"name":"a","type":"R"}]}',
  '{"type":[]}',
  '['.repeat(9999),
];

function varint(value: bigint | number): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 0x7fn; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return Buffer.from([...bytes, Number(rest)]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function field(id: number, value: bigint | number | Buffer): Buffer {
  if (Buffer.isBuffer(value)) return Buffer.concat([varint(tag(id, DELIMITED)), varint(value.length), value]);
  return Buffer.concat([varint(tag(id, VARINT)), varint(value)]);
}

/** Makes frames from the protocol's own definition: mostly plausible ones, with odd values and damage mixed in. */
export class FrameMaker {
  // Beyond the small numbers that damage tends to leave.
  #requestId = 1_000_000;
  #sequenceId = 0;
  /** How often a value is an odd one, in the frame being made. */
  #oddness = 0;
  /** Of the producer or consumer that it names. */
  #id = 0;
  /** Scales the chance of what ends a connection, so that some connections get far. */
  readonly #hostility: number;

  constructor(
    private readonly random: Random,
    private readonly vocabulary: Vocabulary,
  ) {
    this.#hostility = random.pick([0.02, 0.2, 1]);
  }

  /** What gives a connection the producer and the consumer that most of its frames will name. */
  attachments(): FuzzFrame[] {
    this.#id = 0;
    return ['producer', 'subscribe', 'flow'].map((name) => this.command(name, 0));
  }

  next(): FuzzFrame {
    const { random } = this;
    const name = this.#dares(0.01) ? random.pick(BODIES).name : random.pick(USUAL);
    this.#id = /^(producer|subscribe|close|unsubscribe)/.test(name) ? random.between(this.#dares(1) ? 0 : 1, 3) : 0;
    const frame = this.command(name, random.pick([0, 0, 0.05, 0.3]));
    if (this.#dares(0.01)) return { bytes: this.#damage(frame.bytes), breaksFraming: true };
    if (!this.#dares(0.05)) return frame;
    const commandEnd = 8 + frame.bytes.readUInt32BE(4);
    return { bytes: this.#frame(this.#damage(frame.bytes.subarray(8, commandEnd)), frame.bytes.subarray(commandEnd)) };
  }

  command(name: string, oddness: number): FuzzFrame {
    this.#oddness = oddness;
    this.#requestId++;
    const body = COMMAND.fields[name];
    if (!(body?.resolvedType instanceof protobuf.Type)) throw new Error(`there is no command ${name}`);
    const command = Buffer.concat([field(1, body.id), field(body.id, this.#message(body.resolvedType))]);
    const bytes = this.#frame(command, name === 'send' ? this.#payload() : Buffer.alloc(0));
    return { bytes, requestId: REQUESTS.test(name) ? this.#requestId : undefined };
  }

  #dares(probability: number): boolean {
    return this.random.chance(probability * this.#hostility);
  }

  #frame(command: Buffer, payload: Buffer): Buffer {
    return Buffer.concat([uint32(4 + command.length + payload.length), uint32(command.length), command, payload]);
  }

  /** Metadata is damaged before the checksum is made, or it would never be read. */
  #payload(): Buffer {
    const { random } = this;
    const whole = this.#message(METADATA);
    const metadata = this.#dares(this.#oddness / 5) ? this.#damage(whole) : whole;
    const size = random.chance(0.0005) ? MESSAGE_BYTES_MAX + random.between(-100, 10_000) : random.scaled(1, 3000) - 1;
    const payload = withChecksum(uint32(metadata.length), metadata, Buffer.alloc(size, this.#noise(16)));
    if (this.#dares(this.#oddness / 10)) return this.#damage(payload);
    return random.chance(0.05) ? payload.subarray(6) : payload;
  }

  #message(type: protobuf.Type, depth = 0): Buffer {
    const { random } = this;
    const fields = type.fieldsArray.flatMap((one) => {
      // These lead to a refusal, and most frames should get further.
      const isRare = /^(transaction|replicateTo|schema|topicEpoch)/.test(one.name) || depth > 3;
      const isPresent = one.required || one.name === 'requestId' || random.chance(isRare ? this.#oddness / 3 : 0.4);
      const count = !isPresent ? 0 : one.repeated ? random.scaled(1, depth === 0 && this.#oddness > 0 ? 40 : 3) : 1;
      return Array.from({ length: count }, () => field(one.id, this.#value(one, depth)));
    });
    return Buffer.concat(fields);
  }

  #value({ name, type, resolvedType }: protobuf.Field, depth: number): bigint | number | Buffer {
    const { random } = this;
    if (resolvedType instanceof protobuf.Type) return this.#message(resolvedType, depth + 1);
    if (name === 'requestId') return this.#requestId;
    const isOdd = random.chance(this.#oddness);
    if (type === 'string' || type === 'bytes') return isOdd ? this.#oddBytes() : Buffer.from(this.#text(name));
    if (isOdd && (!/^(producerId|batchSize)$/.test(name) || this.#dares(0.5)))
      return random.pick([-1n, -2n, 0n, 99n, ...EDGES]);
    // One exclusive producer keeps all the others out.
    if (name === 'accessMode' && random.chance(0.8)) return 0;
    if (resolvedType) return random.pick(Object.values(resolvedType.values));
    return type === 'bool' ? random.between(0, 1) : this.#number(name);
  }

  #number(name: string): bigint | number {
    const { random, vocabulary } = this;
    if (name === 'producerId' || name === 'consumerId') return this.#id;
    if (name === 'sequenceId') return random.chance(0.8) ? this.#sequenceId++ : random.between(0, this.#sequenceId);
    if (name === 'ledgerId') return BigInt(random.pick(['-1', ...vocabulary.stamps]));
    if (name.endsWith('Time')) return Date.now() + random.between(-2000, 2000);
    if (name === 'batchSize' || name === 'permits') return random.scaled(1, 300);
    return random.scaled(1, name === 'entryId' ? 300 : 25) - 1;
  }

  #text(name: string): string {
    const { random, vocabulary } = this;
    if (name === 'topic') return random.pick(vocabulary.topics);
    if (name === 'namespace') return 'public/default';
    if (name === 'pattern') return `persistent://public/default/${random.pick(ODD_TEXTS)}`;
    if (name === 'producerName' || name === 'subscription') return `${name}-${random.between(1, 12)}`;
    return name === 'data' ? random.pick(SCHEMAS) : random.pick(['a', 'b', 'c', 'd']);
  }

  #oddBytes(): Buffer {
    const { random } = this;
    if (random.chance(0.5)) return Buffer.from(random.pick(ODD_TEXTS));
    return Buffer.alloc(random.scaled(1, 100_000), this.#noise(8));
  }

  #noise(length: number): Buffer {
    return Buffer.from(Array.from({ length }, () => this.random.between(0, 255)));
  }

  /** Cuts the end off, or replaces a few bytes with others. */
  #damage(bytes: Buffer): Buffer {
    const { random } = this;
    const at = random.between(0, Math.min(bytes.length, random.pick([8, 60, Infinity])));
    if (random.chance(0.15)) return bytes.subarray(0, at);
    const inserted = random.pick([
      this.#noise(random.between(0, 3)),
      Buffer.alloc(random.between(1, 12), 0xff),
      field(random.between(1, 40), random.pick([...EDGES, this.#noise(4)])),
      bytes.subarray(0, at),
    ]);
    return Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + random.between(0, 2))]);
  }
}
