import { ClientError } from './errors.js';

/** Where an id was given out. */
export interface Provenance {
  readonly topic: string;
  /** A place in the client's list. */
  readonly cluster: number;
  /** Only Geminga names it. An address that moves, or a redirect, can lead to another. */
  readonly region: string | undefined;
}

const NO_CHUNKS: readonly MessageId[] = Object.freeze([]);
const ID_TEXT = /^(-?\d{1,19}):(-?\d{1,19}):(-1|\d{1,9})(?::(\d{1,7}):(\d{1,7}))?$/;

export class MessageId {
  readonly #provenance: Provenance | undefined;

  constructor(
    readonly ledgerId: bigint,
    readonly entryId: bigint,
    /** -1 on a topic without partitions. */
    readonly partition = -1,
    /** -1 for a message that is an entry of its own. */
    readonly batchIndex = -1,
    /** 0 for a message that is an entry of its own. */
    readonly batchSize = 0,
    /** A chunked message has the id of its last chunk. These are the others. */
    readonly earlierChunks = NO_CHUNKS,
    provenance?: Provenance,
  ) {
    this.#provenance = provenance;
  }

  /** Undefined for an id that was parsed. */
  get provenance(): Provenance | undefined {
    return this.#provenance;
  }

  /** Reads what `toString` wrote. */
  static parse(text: string): MessageId {
    const [own = '', ...chunks] = text.split('+');
    const match = ID_TEXT.exec(own);
    const [, ledger = '0', entry = '0', partition, index = '-1', size = '0'] = match ?? [];
    const earlier = chunks.map((chunk) => MessageId.parse(chunk));
    const id = new MessageId(BigInt(ledger), BigInt(entry), Number(partition), Number(index), Number(size), earlier);
    const fits = [id.ledgerId, id.entryId].every((part) => BigInt.asIntN(64, part) === part);
    if (match !== null && fits && id.batchIndex < id.batchSize) return id;
    throw new ClientError('invalidArgument', `${JSON.stringify(text)} is not a message id`);
  }

  /** Orders the ids that one region gave to one partition. */
  compare(other: MessageId): number {
    return compareEntries(this, other) || Math.sign(this.batchIndex - other.batchIndex);
  }

  /** `ledger:entry:partition`, then `:index:size` inside a batch, or `+` and an id for each earlier chunk. */
  toString(): string {
    const entry = `${this.ledgerId}:${this.entryId}:${this.partition}`;
    return this.batchIndex < 0
      ? [entry, ...this.earlierChunks].join('+')
      : `${entry}:${this.batchIndex}:${this.batchSize}`;
  }

  toJSON(): string {
    return this.toString();
  }
}

export function compareEntries(a: MessageId, b: MessageId): number {
  return Math.sign(Number(a.ledgerId - b.ledgerId || a.entryId - b.entryId));
}

export function entryKey(id: MessageId): string {
  return `${id.ledgerId}:${id.entryId}`;
}

export function memberId(entry: MessageId, index: number, size: number): MessageId {
  return new MessageId(entry.ledgerId, entry.entryId, entry.partition, index, size, NO_CHUNKS, entry.provenance);
}

export function chunkedId(last: MessageId, earlier: readonly MessageId[]): MessageId {
  return new MessageId(last.ledgerId, last.entryId, last.partition, -1, 0, earlier, last.provenance);
}

/** An id with no provenance is taken to be of the place where it is used. */
export function isSameSite(from: Provenance | undefined, here: Provenance): boolean {
  return from === undefined || (from.cluster === here.cluster && from.region === here.region);
}

/** Geminga tells another region's id from its own, and translates it. Elsewhere it might name another message. */
export function isSafeIn(from: Provenance | undefined, here: Provenance): boolean {
  return (
    isSameSite(from, here) || (from?.region !== undefined && here.region !== undefined && from.region !== here.region)
  );
}
