import { setMaxListeners } from 'node:events';
import pLimit from 'p-limit';
import type { Logger } from 'pino';
import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import type { Region } from '../../../lib/metadata/region.js';
import type { ShardMap } from '../../../lib/metadata/shard-map.js';
import type { Guard } from '../../../lib/metadata/store.js';
import { toError } from '../../../lib/runtime/errors.js';
import { CursorLog } from '../cursors/cursor-log.js';
import { createSaveClock } from '../cursors/save-clock.js';
import { BrokerError } from '../errors.js';
import type { Tenure } from './tenure.js';

const CURSOR_DELTA_BYTES_MAX = 1 << 20;
const SHEDS_AT_ONCE = 8;

export interface OwnedShard {
  readonly tenure: Tenure;
  readonly cursorLog: Promise<CursorLog>;
  readonly ending: AbortController;
  /** This broker is giving it away, and so expects a new owner. */
  isGiven: boolean;
}

export interface ShardsParts {
  readonly region: Region;
  readonly ledgers: Ledgers;
  readonly shardMap: ShardMap;
  /** Of this run of the broker. */
  readonly incarnation: string;
  readonly logger: Logger;
}

/** The shards that this broker is serving. One is let go on the sight of a new owner, or when its cursor log fails. */
export class Shards {
  readonly #owned = new Map<number, OwnedShard>();
  readonly #saveClock = createSaveClock();
  readonly #limitSheds = pLimit(SHEDS_AT_ONCE);

  constructor(private readonly parts: ShardsParts) {
    parts.shardMap.shards.onChange((name, row) => {
      const shard = this.#owned.get(Number(name));
      if (shard && !shard.isGiven && (row?.revision ?? Infinity) > shard.tenure.guard.revision) {
        this.#drop(shard, new BrokerError('tryAgain', `shard ${name} has a new owner`));
      }
    });
  }

  async own(number: number): Promise<OwnedShard> {
    const { shardMap, incarnation } = this.parts;
    const name = String(number);
    // The shard may have just been given to this broker, or taken from it: loading a topic would fence its real owner.
    await shardMap.shards.refresh(name);
    if (shardMap.shards.get(name)?.value.incarnation !== incarnation) await shardMap.ownerOf(number);
    const row = shardMap.shards.get(name);
    if (row?.value.incarnation !== incarnation) {
      throw new BrokerError('tryAgain', `shard ${number} is owned by another broker: look the topic up again`);
    }
    return this.#owned.get(number) ?? this.#start(number, { key: row.key, revision: row.revision });
  }

  async isOwner(number: number): Promise<boolean> {
    return (await this.parts.shardMap.ownerOf(number)).value.incarnation === this.parts.incarnation;
  }

  /** Undefined if nothing of it has been loaded. */
  get(number: number): OwnedShard | undefined {
    return this.#owned.get(number);
  }

  /** Ends the tenure without complaint. If the record still names this broker, the next use begins another. */
  release(shard: OwnedShard): void {
    if (this.#owned.get(shard.tenure.shard) === shard) this.#owned.delete(shard.tenure.shard);
    shard.ending.abort(new BrokerError('tryAgain', `shard ${shard.tenure.shard} has been handed over`));
  }

  /** For when the topics have been closed. */
  async close(): Promise<void> {
    await Promise.allSettled(Array.from(this.#owned.values(), async (shard) => (await shard.cursorLog).close()));
  }

  abandon(): void {
    for (const shard of this.#owned.values()) shard.ending.abort(new BrokerError('tryAgain', 'the broker is stopping'));
    this.#owned.clear();
  }

  #start(number: number, guard: Guard): OwnedShard {
    const { region, ledgers } = this.parts;
    const ending = new AbortController();
    setMaxListeners(0, ending.signal);
    const tenure = { region, ledgers, shard: number, guard, signal: ending.signal };
    const onFailure = (error: unknown): void => {
      this.#drop(shard, toError(error));
    };
    const cursorLog = CursorLog.open(tenure, {
      saveClock: this.#saveClock,
      deltaBytesMax: CURSOR_DELTA_BYTES_MAX,
      limitSheds: this.#limitSheds,
      onFailure,
    });
    const shard = { tenure, cursorLog, ending, isGiven: false };
    cursorLog.then((log) => {
      const abandon = (): void => {
        log.abandon(toError(ending.signal.reason));
      };
      if (ending.signal.aborted) abandon();
      else ending.signal.addEventListener('abort', abandon);
    }, onFailure);
    this.#owned.set(number, shard);
    return shard;
  }

  #drop(shard: OwnedShard, cause: Error): void {
    if (this.#owned.get(shard.tenure.shard) !== shard || shard.isGiven) return;
    this.parts.logger.warn({ shard: shard.tenure.shard }, `unloading a shard: ${cause.message}`);
    this.#owned.delete(shard.tenure.shard);
    shard.ending.abort(cause);
    // If the cause was a new owner whom the watch has missed, lookups must stop naming this broker.
    this.parts.shardMap.shards.refresh(String(shard.tenure.shard)).catch(() => undefined);
  }
}
