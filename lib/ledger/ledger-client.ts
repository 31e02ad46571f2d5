import assert from 'node:assert/strict';
import { once, setMaxListeners } from 'node:events';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { Region } from '../metadata/region.js';
import { Roster } from '../metadata/roster.js';
import { stampName } from '../metadata/stamps.js';
import { commit, MetadataUnavailableError } from '../metadata/store.js';
import { backoffMs, pause } from '../runtime/async.js';
import { messageOf, SetupError } from '../runtime/errors.js';
import type { InternalTls } from '../runtime/internal-tls.js';
import { BlockRead } from './block-read.js';
import { blockFirstEntry, blockLastEntry } from './block.js';
import { BookiePool } from './bookie-pool.js';
import { SystemClock, TICK_MS, ticksIn, type Ticking } from './clock.js';
import type { Environment, StoredLedger } from './environment.js';
import { GrpcNetwork } from './grpc-network.js';
import {
  LedgerError,
  type ClosedLedger,
  type Ledgers,
  type LedgerWriter,
  type NewLedger,
  type ReadRange,
} from './ledgers.js';
import type { Network } from './network.js';
import { ANYWHERE, inGroups, type Placement } from './placement.js';
import { lostLedgerError } from './quorum-writer.js';
import { Recovery } from './recovery.js';
import { RecoveryWait } from './recovery-wait.js';
import { RegionMetadata } from './region-metadata.js';
import { standInAt, untilStandIn } from './stand-ins.js';
import { Writer } from './writer.js';

const BOOKIE_WAIT_MS = 3000;
const CACHED_FRAGMENTS_MAX = 20_000;
/** Bounds the memory that a takeover's reads hold. The others wait their turn. */
const RECOVERIES_AT_ONCE_MAX = 256;
const RECOVERED_BYTES_MAX = 16 << 20;
const RECOVERED_OVERHEAD_BYTES = 512;
const RECOVERED_MS = 5000;
/** Bounds the load on the metadata store when a bookie leaves many idle ledgers. */
const MOVES_PER_TICK_MAX = 32;

export interface LedgerOptions {
  readonly region: Region;
  readonly logger: Logger;
  readonly tls?: InternalTls | undefined;
  /** How many bookies get each block. */
  readonly writeQuorum: number;
  /** How many must have it before it is confirmed. */
  readonly ackQuorum: number;
  /** gRPC, unless another is given. */
  readonly network?: Network;
}

function stoppedError(): LedgerError {
  return new LedgerError('stopped', 'the ledger client has stopped');
}

/** The promises at the edge of the state machines. */
export class LedgerClient implements Ledgers, Ticking {
  readonly environment: Environment;
  readonly #metadata: RegionMetadata;
  readonly #writers = new Map<number, Writer>();
  readonly #creations = new Set<AbortController>();
  readonly #recoveries = new Map<number, RecoveryWait>();
  readonly #runningRecoveries = new Set<Recovery>();
  readonly #waitingRecoveries = new Map<Recovery, RecoveryWait>();
  readonly #closedRecords = new LRUCache<number, StoredLedger>({
    maxSize: CACHED_FRAGMENTS_MAX,
    sizeCalculation: ({ value }) => value.fragments.length,
  });
  /** Whoever has a ledger recovered reads its last block next, and more than once. */
  readonly #recoveredBlocks = new LRUCache<number, Buffer>({
    maxSize: RECOVERED_BYTES_MAX,
    sizeCalculation: (block) => block.length + RECOVERED_OVERHEAD_BYTES,
    ttl: RECOVERED_MS,
    ttlAutopurge: true,
  });

  /** The writers that have yet to look at the latest change among the bookies. */
  #unreviewed: Iterator<Writer> | undefined;

  private constructor(
    private readonly options: LedgerOptions,
    readonly roster: Roster,
    private readonly stopping: AbortController,
  ) {
    const { region, logger, tls, network = new GrpcNetwork(tls) } = options;
    const clock = new SystemClock();
    const bookies = new BookiePool(clock, network, logger, Math.random, () => {
      this.#unreviewed = undefined;
      if (this.#writers.size > 0) clock.watch(this);
    });
    this.#metadata = new RegionMetadata(region);
    this.environment = { clock, bookies, metadata: this.#metadata, logger };
    bookies.follow(roster, stopping.signal);
  }

  static async open(options: LedgerOptions): Promise<LedgerClient> {
    const stopping = new AbortController();
    return new LedgerClient(options, await Roster.open(options.region, stopping.signal), stopping);
  }

  tick(): void {
    const writers = (this.#unreviewed ??= this.#writers.values());
    for (let moves = 0; moves < MOVES_PER_TICK_MAX;) {
      const next = writers.next();
      if (next.done) {
        this.environment.clock.unwatch(this);
        return;
      }
      if (next.value.moveOn()) moves++;
    }
  }

  /** Fills in what a placement leaves out. A default quorum gives way to one that is given. */
  complete(placement: Partial<Placement> = {}): Placement {
    const writeQuorum = placement.writeQuorum ?? Math.max(this.options.writeQuorum, placement.ackQuorum ?? 0);
    const ackQuorum = placement.ackQuorum ?? Math.min(this.options.ackQuorum, writeQuorum);
    return { ...ANYWHERE, ...placement, writeQuorum, ackQuorum };
  }

  whyFull(placement: Partial<Placement>): LedgerError | undefined {
    return this.environment.bookies.whyFull(this.complete(placement));
  }

  async create(ledger: NewLedger): Promise<LedgerWriter> {
    this.#refuseIfStopped();
    // Not AbortSignal.any, which leaves a reference behind in a long-lived signal on every call.
    const creation = new AbortController();
    const abort = (): void => {
      creation.abort();
    };
    setMaxListeners(0, ledger.signal);
    ledger.signal.addEventListener('abort', abort);
    if (ledger.signal.aborted) abort();
    this.#creations.add(creation);
    try {
      return await this.#create(ledger, creation.signal);
    } catch (cause) {
      if (cause instanceof LedgerError || !creation.signal.aborted) throw cause;
      throw new LedgerError('stopped', 'the creation of a ledger was called off', { cause });
    } finally {
      this.#creations.delete(creation);
      ledger.signal.removeEventListener('abort', abort);
    }
  }

  async recover(ledgerId: number): Promise<ClosedLedger> {
    this.#refuseIfStopped();
    const { lastEntry, sizeBytes } = (await (this.#recoveries.get(ledgerId)?.join() ?? this.#recover(ledgerId))).value;
    return { lastEntry, sizeBytes };
  }

  async read(ledgerId: number, range: ReadRange): Promise<Buffer[]> {
    assert(range.firstEntry >= 0 && range.firstEntry <= range.lastEntry, 'a range holds an entry');
    this.#refuseIfStopped();
    let stored =
      this.#writers.get(ledgerId)?.record ?? this.#closedRecords.get(ledgerId) ?? (await this.#fetch(ledgerId));
    for (;;) {
      const { value, revision } = stored;
      if (value.state === 'closed' && range.firstEntry > value.lastEntry) {
        const message = `ledger ${ledgerId} has no entry ${range.firstEntry}: it ends at ${value.lastEntry}`;
        throw new LedgerError('unreadable', message);
      }
      const standIn = standInAt(ledgerId, value, range.firstEntry);
      if (standIn) return [standIn];
      const recovered = this.#recoveredBlocks.get(ledgerId);
      if (recovered && blockFirstEntry(recovered) <= range.firstEntry && range.firstEntry <= blockLastEntry(recovered))
        return [recovered];
      const outcome = await new Promise<Buffer[] | LedgerError>((resolve) => {
        new BlockRead(this.environment, ledgerId, value, untilStandIn(value, range), resolve).start();
      });
      if (!(outcome instanceof LedgerError)) return outcome;
      this.#refuseIfStopped();
      stored = await this.#fetch(ledgerId);
      if (stored.revision === revision) throw outcome;
    }
  }

  stop(): void {
    this.stopping.abort();
    for (const creation of this.#creations) creation.abort();
    for (const writer of this.#writers.values()) writer.abandon();
    for (const recovery of [...this.#waitingRecoveries.keys(), ...this.#runningRecoveries])
      recovery.abort(stoppedError());
    this.environment.bookies.close();
    this.environment.clock.unwatch(this);
  }

  #refuseIfStopped(): void {
    if (this.stopping.signal.aborted) throw stoppedError();
  }

  async #create({ after, reference, listener, ...ledger }: NewLedger, signal: AbortSignal): Promise<LedgerWriter> {
    const { region } = this.options;
    const placement = this.complete(ledger.placement);
    const ledgerId = await this.#mint(after, signal);
    const fragments = [{ firstEntry: 0, ensemble: await this.#chooseEnsemble(placement, signal) }];
    const { referrer, guards = [], puts = [], deletes = [] } = reference(ledgerId);
    const value: LedgerRecord = {
      state: 'open',
      ...placement,
      fragments,
      standIns: [],
      lastEntry: 0,
      sizeBytes: 0,
      referrer,
    };
    const name = stampName(ledgerId);
    const transaction = {
      guards: [region.ledgers.guard(name, undefined), ...guards],
      // The ledger's own record comes first: it is what `commit` looks for after a lost reply.
      puts: [region.ledgers.put(name, value), ...puts],
      deletes,
    };
    const revision = await commit(region.store, transaction, signal);
    if (revision === undefined)
      throw new LedgerError('fenced', `cannot add a ledger to ${referrer}: a guard has failed`);
    this.#refuseIfStopped();
    const ended = (closed: StoredLedger | undefined): void => {
      this.#writers.delete(ledgerId);
      if (closed) this.#closedRecords.set(ledgerId, closed);
    };
    const writer = new Writer(this.environment, { ledgerId, stored: { value, revision }, listener, ended });
    this.#writers.set(ledgerId, writer);
    return writer;
  }

  async #mint(after: number, signal: AbortSignal): Promise<number> {
    const { stamps, store } = this.options.region;
    // A reservation of stamps is shared with other callers, so it cannot be called off: it is left behind.
    const calledOff = once(signal, 'abort').then(() => undefined);
    for (let failures = 0; ; failures++) {
      signal.throwIfAborted();
      try {
        const stamp = await Promise.race([stamps.mint(after), calledOff]);
        if (stamp !== undefined) return stamp;
      } catch (error) {
        if (!(error instanceof MetadataUnavailableError) || store.closed.aborted) throw error;
        await pause(backoffMs(failures, 1000), signal);
      }
    }
  }

  async #chooseEnsemble(placement: Placement, signal: AbortSignal): Promise<string[]> {
    const { region } = this.options;
    const { ackQuorum } = placement;
    const { bookies } = this.environment;
    for (let waitedTicks = 0; ; waitedTicks++) {
      signal.throwIfAborted();
      const ensemble = bookies.choose(placement);
      if (ensemble.length >= ackQuorum) return ensemble;
      const full = bookies.whyFull(placement);
      if (full) throw full;
      if (waitedTicks >= ticksIn(BOOKIE_WAIT_MS)) {
        const have = `region ${region.name} has ${ensemble.length} working${inGroups(placement)} (${bookies.listedCount} listed)`;
        throw new LedgerError('tooFewBookies', `too few bookies: a ledger needs ${ackQuorum}, and ${have}`);
      }
      await pause(TICK_MS, signal);
    }
  }

  #recover(ledgerId: number): Promise<StoredLedger> {
    const wait = new RecoveryWait(this.options.region, ledgerId);
    const recovery = new Recovery(this.environment, ledgerId, (outcome) => {
      this.#recoveries.delete(ledgerId);
      this.#waitingRecoveries.delete(recovery);
      this.#runningRecoveries.delete(recovery);
      this.#startRecoveries();
      this.environment.clock.unwatch(wait);
      if (!(outcome instanceof LedgerError)) {
        this.#closedRecords.set(ledgerId, outcome);
        // A copy, since the block is part of a reply that may be far larger.
        if (recovery.lastBlock) this.#recoveredBlocks.set(ledgerId, Buffer.from(recovery.lastBlock));
      }
      wait.settle(outcome);
    });
    this.#recoveries.set(ledgerId, wait);
    this.#waitingRecoveries.set(recovery, wait);
    this.#startRecoveries();
    return wait.join();
  }

  #startRecoveries(): void {
    for (const [recovery, wait] of this.#waitingRecoveries) {
      if (this.#runningRecoveries.size >= RECOVERIES_AT_ONCE_MAX) return;
      this.#waitingRecoveries.delete(recovery);
      this.#runningRecoveries.add(recovery);
      this.environment.clock.watch(wait);
      recovery.start();
    }
  }

  async #fetch(ledgerId: number): Promise<StoredLedger> {
    const stored = await this.#metadata.get(ledgerId).catch((cause: unknown) => {
      throw new LedgerError('unreadable', `cannot look up ledger ${ledgerId}: ${messageOf(cause)}`, { cause });
    });
    this.#refuseIfStopped();
    if (stored?.value.state === 'closed') this.#closedRecords.set(ledgerId, stored);
    else this.#closedRecords.delete(ledgerId);
    if (!stored) throw lostLedgerError(ledgerId, undefined);
    return stored;
  }
}

export async function openLedgers(options: LedgerOptions): Promise<LedgerClient> {
  const { writeQuorum, ackQuorum } = options;
  if (ackQuorum < 1 || ackQuorum > writeQuorum) {
    throw new SetupError(`the ack quorum (${ackQuorum}) must be from 1 to the write quorum (${writeQuorum})`);
  }
  return LedgerClient.open(options);
}
