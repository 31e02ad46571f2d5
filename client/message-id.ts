import { ClientError } from './errors.js';

export class MessageId {
  constructor(
    readonly ledgerId: bigint,
    readonly entryId: bigint,
    /** -1 on a topic without partitions. */
    readonly partition = -1,
    /** -1 for a message that is an entry of its own. */
    readonly batchIndex = -1,
    /** 0 for a message that is an entry of its own. */
    readonly batchSize = 0,
  ) {}

  /** Reads what `toString` wrote. */
  static parse(text: string): MessageId {
    const match = /^(-?\d{1,19}):(-?\d{1,19}):(-1|\d{1,9})(?::(\d{1,7}):(\d{1,7}))?$/.exec(text);
    const [, ledger = '0', entry = '0', partition, index = '-1', size = '0'] = match ?? [];
    const id = new MessageId(BigInt(ledger), BigInt(entry), Number(partition), Number(index), Number(size));
    const fits = [id.ledgerId, id.entryId].every((part) => BigInt.asIntN(64, part) === part);
    if (match !== null && fits && id.batchIndex < id.batchSize) return id;
    throw new ClientError('invalidArgument', `${JSON.stringify(text)} is not a message id`);
  }

  /** Orders the ids that one region gave to one partition. */
  compare(other: MessageId): number {
    return compareEntries(this, other) || Math.sign(this.batchIndex - other.batchIndex);
  }

  /** `ledger:entry:partition`, and `:index:size` inside a batch. */
  toString(): string {
    const entry = `${this.ledgerId}:${this.entryId}:${this.partition}`;
    return this.batchIndex < 0 ? entry : `${entry}:${this.batchIndex}:${this.batchSize}`;
  }

  toJSON(): string {
    return this.toString();
  }
}

export function compareEntries(a: MessageId, b: MessageId): number {
  return Math.sign(Number(a.ledgerId - b.ledgerId || a.entryId - b.entryId));
}

export function memberId(entry: MessageId, index: number, size: number): MessageId {
  return new MessageId(entry.ledgerId, entry.entryId, entry.partition, index, size);
}
