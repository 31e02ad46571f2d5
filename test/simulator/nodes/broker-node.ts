import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { openLedgers } from '../../../lib/ledger/ledger-client.js';
import type { Ledgers } from '../../../lib/ledger/ledgers.js';
import type { Network } from '../../../lib/ledger/network.js';
import { Mirror } from '../../../lib/metadata/mirror.js';
import { createDefaultSettings } from '../../../lib/metadata/settings.js';
import { ShardMap } from '../../../lib/metadata/shard-map.js';
import { pause } from '../../../lib/runtime/async.js';
import type { ServiceContext } from '../../../lib/runtime/service.js';
import { Catalog } from '../../../services/broker/catalog.js';
import { newCompactionServices } from '../../../services/broker/compaction/services.js';
import { DELAY_LIMITS, DelayBudget } from '../../../services/broker/delay/delay-budget.js';
import { BlockCache } from '../../../services/broker/log/block-cache.js';
import { Offloaders } from '../../../services/broker/log/offloaders.js';
import { Shards } from '../../../services/broker/ownership/shards.js';
import { TopicRegistry } from '../../../services/broker/ownership/topic-registry.js';
import { FeedLinks } from '../../../services/broker/replication/feed-links.js';
import { describeBlock } from '../checkers/facts.js';
import type { World } from '../world/world.js';
import { Node, type Site } from './node.js';

const SWEEP_MS = 5000;
const STOP_MS = 5000;

export interface BrokerSettings {
  readonly writeQuorum: number;
  readonly ackQuorum: number;
  readonly ledgerBytesMax: number;
  readonly cacheBytes: number;
}

export interface Broker {
  readonly ledgers: Ledgers;
  readonly shardMap: ShardMap;
  readonly topics: TopicRegistry;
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

/** A broker, put together as services/broker/broker.ts does it, but with no listeners. */
export class BrokerNode extends Node<Broker> {
  constructor(
    site: Site,
    host: string,
    private readonly settings: BrokerSettings,
  ) {
    super(site, host);
  }

  protected async startService({ region, logger }: ServiceContext, network: Network) {
    const { writeQuorum, ackQuorum, ledgerBytesMax, cacheBytes } = this.settings;
    const { signal } = new AbortController();
    await createDefaultSettings(region);
    const ledgers = await openLedgers({ region, logger, writeQuorum, ackQuorum, network });
    observe(this.site.world, ledgers);
    const offloaders = new Offloaders(await Mirror.open(region.nodes('offloader'), signal));
    const shardMap = await ShardMap.open(region, signal);
    const catalog = new Catalog(region, await Mirror.open(region.settings, signal));
    const incarnation = randomUUID();
    const shards = new Shards({ region, ledgers, shardMap, incarnation, logger });
    const topics = new TopicRegistry(shards, shardMap, catalog, {
      sources: { ledgers, offloaders, limitBookieReads: pLimit(16), limitColdReads: pLimit(16) },
      cache: new BlockCache(cacheBytes),
      delayBudget: new DelayBudget({ ...DELAY_LIMITS, checkpointRowsMax: 2, tableRowsMax: 5, rowsAPage: 2 }),
      ledgerBytesMax,
      compaction: newCompactionServices(),
      feedLinks: new FeedLinks(),
      logger,
    });
    setInterval(topics.sweep.bind(topics), SWEEP_MS);
    const unregister = await region.register('broker', this.host, { incarnation });
    await shardMap.brokers.refresh(this.host);
    const stop = async () => {
      await Promise.race([topics.close().then(() => shards.close()), pause(STOP_MS)]);
      shards.abandon();
      await unregister();
      ledgers.stop();
    };
    return { ledgers, shardMap, topics, stop };
  }
}
