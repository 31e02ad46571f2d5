import { setMaxListeners } from 'node:events';
import path from 'node:path';
import { openLedgers } from '../../lib/ledger/ledger-client.js';
import type { Network } from '../../lib/ledger/network.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf, SetupError, toError } from '../../lib/runtime/errors.js';
import type { GrpcListener } from '../../lib/runtime/grpc.js';
import type { RunningService, ServiceContext } from '../../lib/runtime/service.js';
import { atTurnEnd } from '../../lib/runtime/turn.js';
import type { BookieHandlers } from '../../proto/generated/geminga/Bookie.js';
import { Ballast } from './ballast.js';
import { Collector } from './collector.js';
import type { BookieConfig } from './config.js';
import { openDataFolder } from './data-folder.js';
import { isDamage, isIndexDamage, isOutOfSpace, type Drive } from './disk.js';
import { bookieHandlers } from './handlers.js';
import { bookieMetrics } from './metrics.js';
import { createRepair } from './repair/repair.js';
import { REPORT_LOOK_MS, Standing } from './standing.js';
import { TICK_MS } from './storage.js';

const MEGABYTE = 1 << 20;
/** A disk that is damaged this often, each time within a minute of the last, is not worth mending. */
const REOPENINGS_IN_A_ROW_MAX = 5;
const SOUND_AFTER_MS = 60_000;

/** All that a bookie needs of the world besides its region, so that a simulation can stand in for it. */
export interface Machine {
  readonly drive: Drive;
  readonly network: Network;
  serve(handlers: BookieHandlers): Promise<GrpcListener>;
}

export interface RunningBookie extends RunningService {
  /** It changes if the folder is damaged. */
  readonly id: string;
}

interface Opening {
  readonly indexDamage: Error | undefined;
  /** The folder is open, and any damage to it has been dealt with. */
  readonly onOpened: () => void;
  readonly onFailure: (error: Error) => void;
}

/** Runs a bookie. Damage, or a write that finds no room, has it open its folder anew. Any other failure ends it. */
export async function startBookieNode(
  config: BookieConfig,
  context: ServiceContext,
  machine: Machine,
): Promise<RunningBookie> {
  const stopping = new AbortController();
  let reopening: Promise<void> | undefined;
  let reopenings = 0;
  let openedAtMs = performance.now();
  let indexDamage: Error | undefined;
  let closedBy: Error | undefined;

  const attempt = (): Promise<RunningBookie> =>
    open(config, context, machine, { indexDamage, onOpened: () => (indexDamage = undefined), onFailure });
  const openWithRoom = (): Promise<RunningBookie> =>
    attempt().catch(async (error: unknown) => {
      if (!isOutOfSpace(error)) throw error;
      await Ballast.release(machine.drive);
      return attempt();
    });
  const reopen = async (failure: Error): Promise<void> => {
    context.logger.error(`the bookie closes its folder, and opens it anew: ${failure.message}`);
    closedBy = failure;
    await running.stop();
    if (isIndexDamage(failure)) indexDamage = failure;
    while (!stopping.signal.aborted) {
      try {
        running = await openWithRoom();
        openedAtMs = performance.now();
        closedBy = undefined;
        return;
      } catch (error) {
        if (!isOutOfSpace(error) && !(error instanceof MetadataUnavailableError)) throw error;
        await pause(TICK_MS, stopping.signal);
      }
    }
  };
  const onFailure = (failure: Error): void => {
    reopenings = performance.now() - openedAtMs < SOUND_AFTER_MS && !isOutOfSpace(failure) ? reopenings + 1 : 1;
    if (!(isDamage(failure) || isOutOfSpace(failure)) || reopenings > REOPENINGS_IN_A_ROW_MAX) {
      context.crash(failure);
    } else if (!stopping.signal.aborted) {
      reopening = (reopening ?? starting)
        .then(() => reopen(failure))
        .catch((error: unknown) => {
          context.crash(toError(error));
        });
    }
  };

  const starting = openWithRoom();
  let running = await starting;
  return {
    get id(): string {
      return running.id;
    },
    get address(): string {
      return running.address;
    },
    whyNotReady: () => closedBy && 'it is opening its folder anew',
    async stop(): Promise<void> {
      stopping.abort();
      await reopening;
      await running.stop();
    },
  };
}

async function open(
  config: BookieConfig,
  { region, logger, metrics, crash }: ServiceContext,
  machine: Machine,
  { indexDamage, onOpened, onFailure }: Opening,
): Promise<RunningBookie> {
  const { drive, network } = machine;
  const refuse = (error: unknown): never => {
    if (error instanceof MetadataUnavailableError) throw error;
    throw new SetupError(`cannot use the data folder ${path.resolve(config.dataDir)}: ${messageOf(error)}`, {
      cause: error,
    });
  };
  const undoSteps: (() => unknown)[] = [];
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  async function undo(): Promise<void> {
    stopping.abort();
    const step = undoSteps.pop();
    if (step) await Promise.resolve().then(step).finally(undo);
  }

  try {
    undoSteps.push(await drive.lock().catch(refuse));
    const diskBytesMax = (): number => (config.diskMegabytes ?? Infinity) * MEGABYTE;
    const limits = {
      diskBytesMax: diskBytesMax(),
      entryLogBytesMax: config.entryLogMegabytes * MEGABYTE,
      writeCacheBytes: config.writeCacheMegabytes * MEGABYTE,
    };
    const options = { ...limits, drive, atTurnEnd, logger, onFailure };
    const folder = await openDataFolder(region, options, indexDamage).catch(refuse);
    const { bookieId, storage } = folder;
    undoSteps.push(() => storage.close());
    onOpened();
    metrics?.add(() => bookieMetrics(storage), stopping.signal);
    const standing = new Standing(region, folder, logger, crash, stopping.signal);
    const highestKnownId = await standing.refuseRollback();

    const collector = new Collector(region, storage, standing, logger, stopping.signal);
    // It only reads and recovers, so the quorums are those of each ledger.
    const ledgers = await openLedgers({ region, logger, network, writeQuorum: 1, ackQuorum: 1 });
    undoSteps.push(ledgers.stop.bind(ledgers));
    const { signal } = stopping;
    const repair = createRepair(config, { bookieId, region, storage, ledgers, collector, standing, logger, signal });
    await collector.start(highestKnownId, repair);
    const ticker = setInterval(() => {
      void collector.confirmSuspects();
      storage.space.limitTo(diskBytesMax());
      storage.compactor.roundBytesMax = (config.compactionMegabytesPerSecond * MEGABYTE * TICK_MS) / 1000;
      storage.tick();
    }, TICK_MS);
    const reporter = setInterval(standing.look.bind(standing), REPORT_LOOK_MS);
    undoSteps.push(() => {
      clearInterval(ticker);
      clearInterval(reporter);
    });

    const listener = await machine.serve(bookieHandlers(bookieId, storage, collector.checkOpen, repair.hurry));
    undoSteps.push(listener.close.bind(listener));
    const { address } = listener;
    const { zone, rack, group } = config;
    await standing.enrol({ address, zone, rack, group });
    undoSteps.push(await region.register('bookie', bookieId, { address, zone }));
    void repair.run();
    logger.info({ bookieId, address, ledgers: storage.ledgers.byId.size }, 'the bookie is ready');

    let stopped: Promise<void> | undefined;
    return { id: bookieId, address, stop: () => (stopped ??= undo()) };
  } catch (error) {
    await undo();
    throw error;
  }
}
