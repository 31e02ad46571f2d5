import type { Network } from '../../../lib/ledger/network.js';
import type { ServiceContext } from '../../../lib/runtime/service.js';
import { bookieConfigSchema, type BookieConfig } from '../../../services/bookie/config.js';
import { isOutOfSpace } from '../../../services/bookie/disk.js';
import { startBookieNode, type Machine, type RunningBookie } from '../../../services/bookie/node.js';
import { Listener } from '../world/bookie-network.js';
import { Disk } from '../world/disk.js';
import { driveOn } from '../world/drive.js';
import type { Process } from '../world/kernel.js';
import { Node, type Site } from './node.js';

const DEFAULTS = bookieConfigSchema.parse({ dataDir: 'data' });

/** The real bookie, on a simulated machine. Its settings may be far below what an operator could choose. */
export class BookieNode extends Node<RunningBookie> {
  disk: Disk;

  constructor(
    site: Site,
    host: string,
    private readonly settings: Partial<BookieConfig>,
  ) {
    super(site, host);
    this.disk = new Disk(site.world);
  }

  override losePower(downMs: number): void {
    super.losePower(downMs);
    this.disk.losePower();
    this.site.world.facts.emit('powerLost');
  }

  protected override hasReasonToEnd(error: unknown): boolean {
    return this.disk.hasFailed || isOutOfSpace(error);
  }

  protected startService(context: ServiceContext, network: Network, process: Process): Promise<RunningBookie> {
    const { disk, host: address } = this;
    disk.hasFailed = disk.isCommitting = false;
    const serve: Machine['serve'] = (handlers) => {
      const listener = new Listener(process, handlers);
      this.site.listeners.set(address, listener);
      return Promise.resolve({ address, close: listener.close });
    };
    return startBookieNode({ ...DEFAULTS, ...this.settings }, context, {
      drive: driveOn(disk, process),
      network,
      serve,
    });
  }
}
