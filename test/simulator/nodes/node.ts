import { Region } from '../../../lib/metadata/region.js';
import { MetadataUnavailableError } from '../../../lib/metadata/store.js';
import type { Network } from '../../../lib/ledger/network.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { ServiceContext } from '../../../lib/runtime/service.js';
import { BookieClient, type Listener } from '../world/bookie-network.js';
import { Process } from '../world/kernel.js';
import { MetadataClient } from '../world/metadata-client.js';
import type { MetadataServer } from '../world/metadata-server.js';
import type { World } from '../world/world.js';

export interface Site {
  readonly world: World;
  /** The region's. */
  readonly name: string;
  readonly etcd: MetadataServer;
  /** The bookies' gRPC listeners, by address. */
  readonly listeners: Map<string, Listener>;
  /** How far ahead the clock of a process that starts now is. */
  drawSkewMs(): number;
}

function isForLackOfEtcd(error: unknown): boolean {
  return error instanceof MetadataUnavailableError || (error instanceof Error && isForLackOfEtcd(error.cause));
}

/** A machine that runs one service, under a supervisor that starts it again whenever it ends. */
export abstract class Node<Service extends { stop(): Promise<void> }> {
  process: Process;
  /** Undefined unless it is ready. */
  service: Service | undefined;
  readonly #supervisor: Process;
  #startAtMs = 0;

  constructor(
    protected readonly site: Site,
    readonly host: string,
  ) {
    this.process = new Process(host);
    this.#supervisor = new Process(host);
    this.kill(0);
  }

  kill(downMs: number): void {
    const { kernel } = this.site.world;
    this.process.kill();
    this.service = undefined;
    this.#startAtMs = Math.max(this.#startAtMs, kernel.nowMs + downMs);
    kernel.at(this.#supervisor, this.#startAtMs, () => {
      if (!this.process.isAlive && kernel.nowMs >= this.#startAtMs) this.#start();
    });
  }

  /** Unlike a kill, it tells no one until the machine is back. */
  losePower(downMs: number): void {
    this.site.world.network.isolate(this.host, downMs);
    this.kill(downMs);
  }

  pause(durationMs: number): void {
    this.process.pausedUntilMs = Math.max(this.process.pausedUntilMs, this.site.world.kernel.nowMs + durationMs);
  }

  /** Stops it in good order, and starts it again. */
  restart(downMs: number): void {
    const { process } = this;
    this.run(async (service) => {
      this.service = undefined;
      await service.stop().catch((error: unknown) => {
        this.#ended(process, error);
      });
      if (process.isAlive) this.kill(downMs);
    });
  }

  /** Does something inside the service, if it is ready. A refusal is only traced. */
  run(work: (service: Service) => Promise<void>): void {
    const { world } = this.site;
    world.kernel.after(this.process, 0, () => {
      if (!this.service) return;
      work(this.service).catch((error: unknown) => {
        world.trace(`refused: ${messageOf(error)}`);
      });
    });
  }

  protected abstract startService(context: ServiceContext, network: Network, process: Process): Promise<Service>;

  /** Whether a fault has given the service a reason to end. */
  protected hasReasonToEnd?(error: unknown): boolean;

  #start(): void {
    const { world, etcd, listeners } = this.site;
    const process = (this.process = new Process(this.host));
    process.skewMs = this.site.drawSkewMs();
    world.facts.emit('clockSet', this.host, process.skewMs);
    const network: Network = {
      connect: (bookie, address) => new BookieClient(world, listeners, process, bookie, address),
    };
    const crash = (error: unknown) => {
      this.#ended(process, error);
    };
    const boot = async () => {
      const region = await Region.open(new MetadataClient(world, etcd, process), this.site.name);
      const service = await this.startService({ region, logger: world.logger(), crash }, network, process);
      if (process.isAlive) this.service = service;
    };
    world.kernel.after(process, 0, () => {
      world.trace('starts');
      boot().catch(crash);
    });
  }

  #ended(process: Process, error: unknown): void {
    const { world } = this.site;
    if (!process.isAlive) return;
    world.trace(`exits: ${messageOf(error)}`);
    if (!isForLackOfEtcd(error) && !this.hasReasonToEnd?.(error)) world.failWith(error);
    this.kill(world.random.between(100, 2000));
  }
}
