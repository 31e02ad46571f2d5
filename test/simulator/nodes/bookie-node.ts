import { randomUUID } from 'node:crypto';
import type { Network } from '../../../lib/ledger/network.js';
import type { ServiceContext } from '../../../lib/runtime/service.js';
import { atTurnEnd } from '../../../lib/runtime/turn.js';
import { Collector } from '../../../services/bookie/collector.js';
import { bookieHandlers } from '../../../services/bookie/handlers.js';
import { Storage, TICK_MS } from '../../../services/bookie/storage.js';
import { Disk } from '../world/disk.js';
import { folderOn, journalOn } from '../world/drive.js';
import { IndexStore } from '../world/index-store.js';
import type { Process } from '../world/kernel.js';
import { Node, type Site } from './node.js';

export interface BookieSettings {
  readonly writeCacheBytes: number;
  readonly entryLogBytesMax: number;
}

export class BookieNode extends Node<{ id: string; stop(): Promise<void> }> {
  disk: Disk;
  #id: string | undefined;

  constructor(
    site: Site,
    host: string,
    private readonly settings: BookieSettings,
  ) {
    super(site, host);
    this.disk = new Disk(site.world);
  }

  override losePower(downMs: number): void {
    super.losePower(downMs);
    this.disk.losePower();
    this.site.world.facts.emit('powerLost');
  }

  protected override hasReasonToEnd(): boolean {
    return this.disk.hasFailed;
  }

  protected async startService({ region, logger, crash }: ServiceContext, _network: Network, process: Process) {
    const { disk, host: address } = this;
    disk.hasFailed = false;
    const index = new IndexStore(disk, disk.index ?? disk.createIndex(), process);
    const [journal, entryLogs] = [folderOn(disk, process, disk.journal), folderOn(disk, process, disk.entryLogs)];
    const bookieId = this.#id ?? randomUUID();
    if (!this.#id) await Storage.create(bookieId, { index, journal });
    this.#id = bookieId;
    const journalDevice = journalOn(disk, process, this.settings.writeCacheBytes / 2);
    const storage = await Storage.open({
      bookieId,
      disk: { index, journal, entryLogs, journalDevice },
      entryLogBytesMax: this.settings.entryLogBytesMax,
      atTurnEnd,
      logger,
      onFailure: crash,
    });
    const collector = new Collector(region, storage, logger, crash);
    await collector.start();
    const ticker = setInterval(() => {
      void collector.confirmSuspects();
      storage.tick();
    }, TICK_MS);
    this.site.listeners.set(address, { process, handlers: bookieHandlers(bookieId, storage, collector.checkOpen) });
    const unregister = await region.register('bookie', bookieId, { address });
    const stop = async () => {
      await unregister();
      clearInterval(ticker);
      collector.stop();
    };
    return { id: bookieId, stop };
  }
}
