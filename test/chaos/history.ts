import { appendFileSync, closeSync, openSync, readSync, writeFileSync } from 'node:fs';

const KINDS = [
  /** A producer called `send`. */
  'sent',
  'receipted',
  /** The same, for a send that may have gone to another site first. */
  'receiptedAfterMove',
  /** A consumer is about to subscribe. */
  'opened',
  'delivered',
  /** A consumer called `ack`. */
  'acked',
  'ackReceipted',
  /** A reader that runs through the faults was given the message. `consumer` numbers the reader. */
  'followed',
  /** A delayed message was delivered before its time. */
  'early',
  /** Every site that is left has had the acks of the others. */
  'synced',
  /** The reading of the whole topic, at the end, came to the message. */
  'read',
  /** A consumer or the reader was given bytes that no producer would send. */
  'garbled',
] as const;

/** Something that a client of one topic did or saw. A field that does not apply is left out, or is 0. */
export interface Event {
  readonly kind: (typeof KINDS)[number];
  /** With `sequence`, it names the message. */
  readonly producer?: number;
  readonly sequence?: number;
  /** The message's id, as a number that rises along the topic. */
  readonly place?: number;
  readonly subscription?: number;
  /** New with every `opened`. For a receipt, it is the client's stay: see `Whereabouts`. */
  readonly consumer?: number;
  /** Where it happened. A site is one life of one region: a region that is wiped comes back as a new site. */
  readonly site?: number;
}

export interface Recorder {
  record(event: Event): void;
}

const EVENT_BYTES = 18;
const BUFFER_BYTES = 4096 * EVENT_BYTES;

/** One topic's events in the order in which they happened. They are in a file, since a long run has millions. */
export class HistoryFile implements Iterable<Event>, Recorder {
  readonly #buffer = Buffer.alloc(BUFFER_BYTES);
  #at = 0;

  constructor(private readonly file: string) {
    writeFileSync(file, '', { flag: 'a' });
  }

  record({ kind, producer = 0, sequence = 0, place = 0, subscription = 0, consumer = 0, site = 0 }: Event): void {
    const buffer = this.#buffer;
    let at = buffer.writeUInt8(KINDS.indexOf(kind), this.#at);
    at = buffer.writeUInt8(producer, at);
    at = buffer.writeUInt8(subscription, at);
    at = buffer.writeUIntLE(consumer, at, 3);
    at = buffer.writeUInt32LE(sequence, at);
    at = buffer.writeUIntLE(place, at, 6);
    this.#at = buffer.writeUInt16LE(site, at);
    if (this.#at === BUFFER_BYTES) this.flush();
  }

  flush(): void {
    appendFileSync(this.file, this.#buffer.subarray(0, this.#at));
    this.#at = 0;
  }

  *[Symbol.iterator](): Iterator<Event> {
    this.flush();
    const buffer = Buffer.alloc(BUFFER_BYTES);
    const descriptor = openSync(this.file, 'r');
    try {
      for (let end; (end = readSync(descriptor, buffer)) > 0;) {
        for (let at = 0; at < end; at += EVENT_BYTES) {
          yield {
            kind: KINDS[buffer.readUInt8(at)] ?? 'garbled',
            producer: buffer.readUInt8(at + 1),
            subscription: buffer.readUInt8(at + 2),
            consumer: buffer.readUIntLE(at + 3, 3),
            sequence: buffer.readUInt32LE(at + 6),
            place: buffer.readUIntLE(at + 10, 6),
            site: buffer.readUInt16LE(at + 16),
          };
        }
      }
    } finally {
      closeSync(descriptor);
    }
  }
}
