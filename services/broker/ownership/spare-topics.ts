import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';

export const SPARE_BOUNDS = {
  topicsMax: 5000,
  unloadsAtOnce: 256,
  /** For a request that has been given a topic to attach its client, or to finish. */
  graceMs: 5000,
  /** Loads stop waiting when no unload has ended for this long. */
  stallMs: 2000,
};

const REMEMBERED_MAX = 100_000;
/** A look walks all the loaded topics, so it comes only after loads that number this share of them. */
const LOOK_AFTER_SHARE = 1 / 12;

export interface Usage {
  readonly topic: { readonly name: { readonly path: string } };
  readonly usedAtMs: number;
  /** It is not unloaded early before this. */
  readonly heldUntilMs: number;
  /** Its last early unload was a mistake, so it waits out the idle time. */
  readonly isWantedBack: boolean;
}

export interface SpareParts<Loaded> {
  readonly loaded: ReadonlyMap<string, Loaded>;
  readonly idleMs: number;
  /** Whether it has no client and no work, and could be unloaded at once. */
  readonly isFree: (loaded: Loaded) => boolean;
  /** Never rejects. */
  readonly unload: (loaded: Loaded) => Promise<void>;
}

/** Bounds the topics that are loaded only in case they are wanted again, by unloading some before their idle time. */
export class SpareTopics<Loaded extends Usage> {
  readonly #limit = pLimit(SPARE_BOUNDS.unloadsAtOnce);
  /** Being unloaded, or next in line. */
  readonly #going = new Set<Loaded>();
  /** When each topic that was unloaded early had last been used. */
  readonly #usedAtMsByPath = new LRUCache<string, number>({ maxSize: REMEMBERED_MAX, sizeCalculation: () => 1 });
  readonly #waitingLoads: (() => void)[] = [];
  #stallTimer: NodeJS.Timeout | undefined;
  #isStalled = false;
  #loadsSinceLook = 0;

  constructor(private readonly parts: SpareParts<Loaded>) {}

  /** Before each load. While unloads are far behind, each one that ends lets one load in. */
  makeRoom(): Promise<void> | undefined {
    if (++this.#loadsSinceLook >= this.parts.loaded.size * LOOK_AFTER_SHARE) this.look();
    if (!this.#isFarBehind || this.#isStalled) return undefined;
    this.#stallTimer ??= setTimeout(() => {
      this.#isStalled = true;
      this.#admitAll();
    }, SPARE_BOUNDS.stallMs).unref();
    return new Promise<void>((admit) => this.#waitingLoads.push(admit));
  }

  /** For a topic that is being loaded: whether it would have stayed, but for an early unload. */
  isWantedBack(path: string): boolean {
    return Date.now() - (this.#usedAtMsByPath.peek(path) ?? -Infinity) <= this.parts.idleMs;
  }

  /** Starts to unload the least recently used of those over the bound. */
  look(): void {
    const { topicsMax } = SPARE_BOUNDS;
    this.#loadsSinceLook = 0;
    if (this.parts.loaded.size - this.#going.size <= topicsMax) return;
    const nowMs = Date.now();
    const spare = [...this.parts.loaded.values()].filter((one) => !this.#going.has(one) && this.#isSpare(one, nowMs));
    if (spare.length <= topicsMax) return;
    const due = spare.filter((one) => !isHeld(one, nowMs)).sort((one, other) => one.usedAtMs - other.usedAtMs);
    for (const loaded of due.slice(0, spare.length - topicsMax)) {
      this.#going.add(loaded);
      void this.#limit(() => this.#unload(loaded));
    }
  }

  get #isFarBehind(): boolean {
    return this.#going.size > SPARE_BOUNDS.topicsMax;
  }

  #isSpare(loaded: Loaded, nowMs: number): boolean {
    return (!loaded.isWantedBack || nowMs - loaded.usedAtMs > this.parts.idleMs) && this.parts.isFree(loaded);
  }

  async #unload(loaded: Loaded): Promise<void> {
    const nowMs = Date.now();
    // It may have been used while it was in line.
    if (this.#isSpare(loaded, nowMs) && !isHeld(loaded, nowMs)) {
      this.#usedAtMsByPath.set(loaded.topic.name.path, loaded.usedAtMs);
      await this.parts.unload(loaded);
    }
    this.#going.delete(loaded);
    this.#isStalled = false;
    this.#stallTimer?.refresh();
    this.#waitingLoads.shift()?.();
    if (!this.#isFarBehind || this.#waitingLoads.length === 0) this.#admitAll();
  }

  #admitAll(): void {
    clearTimeout(this.#stallTimer);
    this.#stallTimer = undefined;
    for (const admit of this.#waitingLoads.splice(0)) admit();
  }
}

function isHeld({ usedAtMs, heldUntilMs }: Usage, nowMs: number): boolean {
  return nowMs < Math.max(heldUntilMs, usedAtMs + SPARE_BOUNDS.graceMs);
}
