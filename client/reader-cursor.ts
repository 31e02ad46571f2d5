import { randomUUID } from 'node:crypto';
import type { SubscribeInput } from '../proto/generated/pulsar/Subscribe.js';
import type { Link } from './attachment.js';
import { expectBody } from './connection.js';
import { compareEntries, type MessageId } from './message-id.js';
import type { Position } from './message.js';
import type { Cursor } from './partition-consumer.js';
import { EARLIEST, entryFromWire, entryToWire, LATEST } from './wire-id.js';

type Place =
  /** Nothing has been taken yet, and this message is the first that is wanted. */
  | { readonly kind: 'at'; readonly id: MessageId }
  | { readonly kind: 'after'; readonly id: MessageId }
  /** "Latest" or a time, which only the broker can turn into an id. */
  | { readonly kind: 'unresolved'; readonly id: MessageId };

/** A reader's place in one partition, from which it resumes after a reconnect. */
export class ReaderCursor implements Cursor {
  #place: Place;
  #subscription = newName();
  #isSeekPending = false;

  constructor(start: Position) {
    this.#place = placeOf(start);
  }

  subscribeFields(): SubscribeInput {
    // A cursor that the broker still has wins over the start id. That is wanted only after a seek.
    if (!this.#isSeekPending) this.#subscription = newName();
    const startMessageId = entryToWire(this.#place.id);
    return { subscription: this.#subscription, type: 'Exclusive', durable: false, startMessageId };
  }

  /** Resuming from "latest" again would skip what was sent in between, so the place is fixed now. */
  async onSubscribed(link: Link): Promise<void> {
    if (this.#place.kind === 'unresolved') this.#place = { kind: 'after', id: (await askBounds(link)).beforeStart };
    this.#isSeekPending = false;
  }

  /** Only the start's own entry is compared: another region numbers its entries differently. */
  isBehind(id: MessageId): boolean {
    const { kind, id: start } = this.#place;
    if (compareEntries(id, start) !== 0) return false;
    if (kind === 'after') return start.batchIndex < 0 || id.batchIndex <= start.batchIndex;
    return id.batchIndex >= 0 && id.batchIndex < start.batchIndex;
  }

  onTaken(id: MessageId): void {
    this.#place = { kind: 'after', id };
  }

  onSeek(target: Position): void {
    this.#place = placeOf(target);
    this.#isSeekPending = true;
  }

  async hasMore(link: Link): Promise<boolean> {
    const { last, beforeStart } = await askBounds(link);
    const { kind, id } = this.#place;
    if (last.entryId < 0n) return false;
    if (kind !== 'after') return compareEntries(last, beforeStart) > 0;
    return compareEntries(last, id) > 0 || id.batchIndex + 1 < id.batchSize;
  }
}

function newName(): string {
  return `reader-${randomUUID()}`;
}

function placeOf(position: Position): Place {
  if (position === 'latest') return { kind: 'unresolved', id: LATEST };
  // Should the broker lose the cursor that it moved, starting too early skips nothing.
  if (position instanceof Date) return { kind: 'unresolved', id: EARLIEST };
  return { kind: 'at', id: position === 'earliest' ? EARLIEST : position };
}

/** A reader never acknowledges, so its mark-delete position stays just before where it started. */
async function askBounds({ connection, id }: Link): Promise<{ last: MessageId; beforeStart: MessageId }> {
  const answer = await connection.request((requestId) => ({ getLastMessageId: { consumerId: id, requestId } }), id);
  const { lastMessageId, markDeletePosition } = expectBody(answer.getLastMessageIdResponse);
  return {
    last: entryFromWire(expectBody(lastMessageId), -1),
    beforeStart: entryFromWire(expectBody(markDeletePosition), -1),
  };
}
