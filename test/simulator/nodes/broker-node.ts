import assert from 'node:assert/strict';
import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import type { Network } from '../../../lib/ledger/network.js';
import type { ServiceContext } from '../../../lib/runtime/service.js';
import { startBroker } from '../../../services/broker/broker.js';
import { brokerConfigSchema, type BrokerConfig } from '../../../services/broker/config.js';
import type { BrokerParts } from '../../../services/broker/parts.js';
import { describeBlock } from '../checkers/facts.js';
import type { World } from '../world/world.js';
import { Node, type Site } from './node.js';
import { rigs, type ReplicationParts, type Rig } from './stand-ins.js';

export const BROKER_DEFAULTS = brokerConfigSchema.parse({});

export interface Broker extends BrokerParts {
  readonly replication: ReplicationParts;
  stop(): Promise<void>;
}

/** Tells the checkers what the ledger client tells the broker. */
function observe(world: World, ledgers: Ledgers): void {
  const create = ledgers.create.bind(ledgers);
  const read = ledgers.read.bind(ledgers);
  const recover = ledgers.recover.bind(ledgers);
  ledgers.create = ({ listener, ...ledger }) => {
    const confirmed = (block: Buffer) => {
      world.trace(`confirmed ${describeBlock(block)}`);
      world.facts.emit('confirmed', block);
      listener.confirmed(block);
    };
    return create({ ...ledger, listener: { confirmed, failed: listener.failed.bind(listener) } });
  };
  ledgers.read = async (ledgerId, range) => {
    const blocks = await read(ledgerId, range);
    for (const block of blocks) world.facts.emit('shown', block);
    return blocks;
  };
  ledgers.recover = async (ledgerId) => {
    const closed = await recover(ledgerId);
    world.facts.emit('recovered', ledgerId, closed.lastEntry);
    return closed;
  };
}

/** The real broker, with no admin API and no gRPC. Its settings may be far below what an operator could choose. */
export class BrokerNode extends Node<Broker> {
  constructor(
    site: Site,
    host: string,
    private readonly settings: Partial<BrokerConfig>,
  ) {
    super(site, host);
  }

  /** Where clients find it, and its name in the metadata. */
  get address(): string {
    return `${this.host}:${BROKER_DEFAULTS.port}`;
  }

  protected async startService(context: ServiceContext, network: Network): Promise<Broker> {
    const rig: Rig = { network, onLedgers: observe.bind(undefined, this.site.world) };
    rigs.set(context.region, rig);
    const broker = await startBroker(
      { ...BROKER_DEFAULTS, ...this.settings, host: this.host, insecure: true },
      context,
    );
    assert(rig.parts && rig.replication);
    return { ...rig.parts, replication: rig.replication, stop: broker.stop.bind(broker) };
  }
}
