import type { EntryRouting } from '../../../lib/log/entry-routing.js';
import type { Consumer } from '../topic/consumer.js';

/** A producer that dies leaves a message unfinished for good, so the oldest is forgotten. */
const UNFINISHED_MESSAGES_MAX = 10_000;

/** Who has the first chunks of each unfinished message. No one can acknowledge those without the rest. */
export class ChunkTakers {
  readonly #byUuid = new Map<string, Consumer>();

  /** Who the chunk must go to. A first chunk starts its message afresh. */
  takerOf(chunk: EntryRouting): Consumer | undefined {
    if (chunk.chunkIndex === 0) this.#byUuid.delete(chunk.chunkUuid());
    return this.#byUuid.get(chunk.chunkUuid());
  }

  note(chunk: EntryRouting, taker: Consumer): void {
    const uuid = chunk.chunkUuid();
    this.#byUuid.delete(uuid);
    if (chunk.isUnfinished) this.#byUuid.set(uuid, taker);
    const [oldest = ''] = this.#byUuid.keys();
    if (this.#byUuid.size > UNFINISHED_MESSAGES_MAX) this.#byUuid.delete(oldest);
  }

  keepOnly(consumers: readonly Consumer[]): void {
    for (const [uuid, taker] of this.#byUuid) if (!consumers.includes(taker)) this.#byUuid.delete(uuid);
  }
}
