import { deferred, type Deferred } from '../lib/runtime/async.js';
import { toError } from '../lib/runtime/errors.js';
import { atTurnEnd, type TurnTask } from '../lib/runtime/turn.js';
import type { AckInput } from '../proto/generated/pulsar/Ack.js';
import type { Attachment } from './attachment.js';
import { entryKey, isSafeIn, type MessageId, type Provenance } from './message-id.js';
import { Unsettled } from './unsettled.js';
import { entryToWire, membersFrom } from './wire-id.js';

/** Keeps a command far below the frame limit, even with long ack sets. */
export const IDS_PER_COMMAND_MAX = 1000;

interface Group extends Deferred<boolean> {
  /** Of its ids. */
  readonly site: Provenance | undefined;
  readonly entries: Map<string, { readonly id: MessageId; unacked: bigint }>;
  cumulative?: MessageId;
}

/**
 * Sends one partition's acks of a turn together, and again after a reconnect if no receipt came.
 * An ack resolves to false if the client has moved by then, to where its id cannot be translated.
 */
export class Acks implements TurnTask {
  readonly #unsettled = new Unsettled();
  #group: Group | undefined;

  constructor(private readonly attachment: Attachment) {}

  /** An ack set names only this turn's acks. The broker merges it with the earlier ones. */
  individual(id: MessageId, site: Provenance | undefined): Promise<boolean> {
    const group = this.#openGroup(site);
    for (const chunk of id.earlierChunks) group.entries.set(entryKey(chunk), { id: chunk, unacked: 0n });
    const key = entryKey(id);
    const entry = group.entries.get(key) ?? { id, unacked: membersFrom(id, 0) };
    entry.unacked = id.batchIndex < 0 ? 0n : entry.unacked & ~(1n << BigInt(id.batchIndex));
    group.entries.set(key, entry);
    if (group.entries.size >= IDS_PER_COMMAND_MAX) this.endTurn();
    return group.promise;
  }

  cumulative(id: MessageId, site: Provenance | undefined): Promise<boolean> {
    const group = this.#openGroup(site);
    if (group.cumulative === undefined || id.compare(group.cumulative) > 0) group.cumulative = id;
    return group.promise;
  }

  /** Sends what is gathered, and waits for every ack so far to settle. */
  async drain(): Promise<void> {
    this.endTurn();
    await this.#unsettled.drained();
  }

  endTurn(): void {
    const group = this.#group;
    this.#group = undefined;
    if (group !== undefined) void this.#send(group);
  }

  #openGroup(site: Provenance | undefined): Group {
    if (this.#group?.site !== site) this.endTurn();
    if (this.#group === undefined) {
      this.#group = { ...deferred<boolean>(), site, entries: new Map() };
      atTurnEnd(this);
    }
    return this.#group;
  }

  async #send({ site, entries, cumulative, resolve, reject }: Group): Promise<void> {
    const ticket = this.#unsettled.begin();
    try {
      const acks: AckInput[] = [];
      const messageIds = Array.from(entries.values(), ({ id, unacked }) => entryToWire(id, unacked));
      if (messageIds.length > 0) acks.push({ type: 'individual', messageIds });
      if (cumulative !== undefined) {
        const unacked = membersFrom(cumulative, cumulative.batchIndex + 1);
        acks.push({ type: 'cumulative', messageIds: [entryToWire(cumulative, unacked)] });
      }
      const isConfirmed = await this.attachment.run(async ({ connection, id, provenance }) => {
        if (!isSafeIn(site, provenance)) return false;
        const receipts = await Promise.all(
          acks.map((ack) => connection.request((requestId) => ({ ack: { ...ack, consumerId: id, requestId } }), id)),
        );
        return receipts.every(({ ackResponse }) => ackResponse?.isUnplaced !== true);
      });
      resolve(isConfirmed);
    } catch (error) {
      reject(toError(error));
    }
    this.#unsettled.settle(ticket);
  }
}
