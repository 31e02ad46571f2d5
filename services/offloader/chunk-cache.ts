import assert from 'node:assert';
import type { Chunk } from '../../lib/archive/segment-reader.js';
import { deferred, type Deferred } from '../../lib/runtime/async.js';
import { toError } from '../../lib/runtime/errors.js';

/** Prefetch may use half of the fetches, so a reader that is waiting never queues behind it alone. */
const FETCHES_MAX = 128;
const PREFETCHES_MAX = FETCHES_MAX / 2;
/** A small buffer can keep a whole slab of Node's pool alive. This also bounds the number of chunks. */
const CHARGE_BYTES_MIN = 8192;

interface Slot {
  readonly id: string;
  readonly chunk: Chunk;
  readonly bytes: Deferred<Buffer>;
  loaded: boolean;
}

const idOf = (chunk: Chunk): string => `${chunk.key}@${chunk.at}`;
export const chargeOf = (chunk: Chunk): number => Math.max(chunk.sizeBytes, CHARGE_BYTES_MIN);

/**
 * Chunks that are being fetched or are in memory, within a budget. A fetch is charged before it starts. Those that
 * readers are waiting for start in the order in which they were asked for, and ahead of any prefetch.
 */
export class ChunkCache {
  /** Least recently used first. */
  readonly #slots = new Map<string, Slot>();
  readonly #waiting = new Map<string, Slot>();
  /** How many readers are about to read each chunk. */
  readonly #claims = new Map<string, number>();
  #chargedBytes = 0;
  #fetches = 0;

  constructor(
    readonly budgetBytes: number,
    private readonly fetch: (chunk: Chunk) => Promise<Buffer>,
  ) {}

  read(chunk: Chunk): Promise<Buffer> {
    assert(chargeOf(chunk) <= this.budgetBytes);
    const id = idOf(chunk);
    const held = this.#slots.get(id);
    if (held) {
      this.#slots.delete(id);
      this.#slots.set(id, held);
      return held.bytes.promise;
    }
    const slot = this.#waiting.get(id) ?? { id, chunk, bytes: deferred<Buffer>(), loaded: false };
    this.#waiting.set(id, slot);
    this.#startWaiting();
    return slot.bytes.promise;
  }

  /** False if there is no room to spare. A failure is left for `read` to meet again. */
  prefetch(chunk: Chunk): boolean {
    const id = idOf(chunk);
    if (this.#slots.has(id) || this.#waiting.has(id)) return true;
    if (this.#waiting.size > 0 || this.#fetches >= PREFETCHES_MAX || !this.#makeRoom(chunk, 'unclaimed')) return false;
    void this.#load({ id, chunk, bytes: deferred<Buffer>(), loaded: false });
    return true;
  }

  /** A claimed chunk is evicted only for a reader that is waiting, and only when nothing else can go. */
  claim(chunk: Chunk): void {
    const id = idOf(chunk);
    this.#claims.set(id, (this.#claims.get(id) ?? 0) + 1);
  }

  release(chunk: Chunk): void {
    const id = idOf(chunk);
    const claims = this.#claims.get(id);
    assert(claims);
    if (claims > 1) this.#claims.set(id, claims - 1);
    else this.#claims.delete(id);
  }

  #startWaiting(): void {
    for (const slot of this.#waiting.values()) {
      if (this.#fetches >= FETCHES_MAX) return;
      if (!this.#makeRoom(slot.chunk, 'unclaimed') && !this.#makeRoom(slot.chunk, 'any')) return;
      this.#waiting.delete(slot.id);
      void this.#load(slot);
    }
  }

  #makeRoom(chunk: Chunk, victims: 'unclaimed' | 'any'): boolean {
    const fits = (): boolean => this.#chargedBytes + chargeOf(chunk) <= this.budgetBytes;
    for (const slot of this.#slots.values()) {
      if (fits()) break;
      if (slot.loaded && (victims === 'any' || !this.#claims.has(slot.id))) this.#evict(slot);
    }
    return fits();
  }

  #evict(slot: Slot): void {
    this.#slots.delete(slot.id);
    this.#chargedBytes -= chargeOf(slot.chunk);
  }

  async #load(slot: Slot): Promise<void> {
    this.#slots.set(slot.id, slot);
    this.#chargedBytes += chargeOf(slot.chunk);
    this.#fetches++;
    assert(this.#chargedBytes <= this.budgetBytes);
    try {
      slot.bytes.resolve(await this.fetch(slot.chunk));
      slot.loaded = true;
    } catch (error) {
      this.#evict(slot);
      slot.bytes.reject(toError(error));
    }
    this.#fetches--;
    this.#startWaiting();
  }
}
