import path from 'node:path';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import { serveGrpc } from '../../lib/runtime/grpc.js';
import type { RunningService, ServiceContext } from '../../lib/runtime/service.js';
import { atTurnEnd } from '../../lib/runtime/turn.js';
import { Bookie } from '../../proto/bookie.js';
import { Collector } from './collector.js';
import type { BookieConfig } from './config.js';
import { openDataFolder } from './data-folder.js';
import { DamageError } from './disk.js';
import { bookieHandlers } from './handlers.js';
import { Storage, TICK_MS } from './storage.js';

const MEGABYTE = 1 << 20;

export interface RunningBookie extends RunningService {
  readonly id: string;
}

export async function startBookie(config: BookieConfig, context: ServiceContext): Promise<RunningBookie> {
  const { region, logger } = context;
  const root = path.resolve(config.dataDir);
  const refuse = (error: unknown): never => {
    const advice = error instanceof DamageError ? '; nothing was deleted, and an empty folder starts a new bookie' : '';
    throw new SetupError(`cannot use the data folder ${root}: ${messageOf(error)}${advice}`, { cause: error });
  };

  const undoSteps: (() => unknown)[] = [];
  async function undo(): Promise<void> {
    const step = undoSteps.pop();
    if (step) await Promise.resolve().then(step).finally(undo);
  }

  try {
    const folder = await openDataFolder(root, region, config.writeCacheMegabytes * MEGABYTE).catch(refuse);
    undoSteps.push(() => folder.close());
    const { bookieId, disk } = folder;
    const entryLogBytesMax = config.entryLogMegabytes * MEGABYTE;
    const options = { bookieId, disk, entryLogBytesMax, atTurnEnd, logger, onFailure: context.crash };
    const storage = await Storage.open(options).catch(refuse);
    undoSteps.push(() => storage.close());

    const collector = new Collector(region, storage, logger, context.crash);
    undoSteps.push(() => {
      collector.stop();
    });
    await collector.start();
    const ticker = setInterval(() => {
      void collector.confirmSuspects();
      storage.tick();
    }, TICK_MS);
    undoSteps.push(() => {
      clearInterval(ticker);
    });

    const listener = await serveGrpc(config, config.port, (server) => {
      server.addService(Bookie.service, bookieHandlers(bookieId, storage, collector.checkOpen));
    });
    undoSteps.push(() => {
      listener.close();
    });
    const { address } = listener;
    undoSteps.push(await region.register('bookie', bookieId, { address, zone: config.zone }));
    logger.info({ bookieId, address, ledgers: storage.ledgers.byId.size }, 'the bookie is ready');

    let stopping: Promise<void> | undefined;
    return { id: bookieId, address, stop: () => (stopping ??= undo()) };
  } catch (error) {
    await undo();
    throw error;
  }
}
