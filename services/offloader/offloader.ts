import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Server } from '@grpc/grpc-js';
import { regionFolder } from '../../lib/archive/keys.js';
import { readChunk } from '../../lib/archive/segment-reader.js';
import { openBucket } from '../../lib/archive/open-bucket.js';
import type { ObjectStore } from '../../lib/archive/store.js';
import { openLedgers } from '../../lib/ledger/ledger-client.js';
import { Mirror } from '../../lib/metadata/mirror.js';
import { Restoration } from '../../lib/metadata/restoration.js';
import { serveGrpc } from '../../lib/runtime/grpc.js';
import type { RunningService, ServiceContext } from '../../lib/runtime/service.js';
import { archiveTools } from '../../proto/archive-tools.js';
import { Restorer } from '../../proto/restore.js';
import { Attempts } from './attempts.js';
import { BucketMarker } from './bucket-marker.js';
import { placeOf } from './bucket-place.js';
import { checkBucket } from './bucket.js';
import { Catalog } from './catalog.js';
import { ChunkCache } from './chunk-cache.js';
import { ColdReads } from './cold-reads.js';
import type { OffloaderConfig } from './config.js';
import { offloaderHandlers, offloaderService } from './handlers.js';
import { offloaderMetrics } from './metrics.js';
import { OffloadPolicies } from './offload-policies.js';
import { Pruner } from './pruner.js';
import { restoreHandlers } from './restore-handlers.js';
import { surveyAfterRestore } from './restore-survey.js';
import { Roots } from './roots.js';
import { SegmentDropper } from './segment-dropper.js';
import { SegmentIndex } from './segment-index.js';
import { Shares } from './shares.js';
import { Sweeper } from './sweeper.js';
import { TrashCollector } from './trash-collector.js';
import { Uploader } from './uploader.js';
import { verifierHandlers } from './verifier.js';
import { WarmRanges } from './warm-ranges.js';

/** Of the memory for reads, this much holds pages and footers, and the rest holds blocks. */
const CATALOG_SHARE = 1 / 8;

export async function startOffloader(config: OffloaderConfig, context: ServiceContext): Promise<RunningService> {
  return startOffloaderOn(await openBucket(config), config, context);
}

/** Closes the store when it stops, or fails to start. */
export async function startOffloaderOn(
  store: ObjectStore,
  config: OffloaderConfig,
  { region, logger, tls, metrics, onReconfigured }: ServiceContext,
): Promise<RunningService> {
  const stopper = new AbortController();
  const stopping = stopper.signal;
  setMaxListeners(0, stopping);
  // All are called at once: a worker ends only when the store and the ledgers have failed its calls.
  const stops: (() => unknown)[] = [(): Promise<void> => store.close()];
  function own<Part extends { stop(): unknown }>(part: Part): Part {
    stops.unshift(() => part.stop());
    return part;
  }
  async function stop(): Promise<void> {
    stopper.abort();
    await Promise.all(stops.splice(0).map((stopPart) => stopPart()));
  }

  try {
    const marker = new BucketMarker(region, store, config.bucketPrefix);
    const check = async (): Promise<void> => {
      await store.check(regionFolder(config.bucketPrefix, region.name));
      await marker.check();
    };
    await checkBucket(check, logger, stopping);
    await surveyAfterRestore({ region, logger, store, marker, stopping }, config.bucketPrefix);
    // The quorums apply only to ledgers that a client creates, and this one only reads.
    const ledgers = own(await openLedgers({ region, logger, tls, writeQuorum: 1, ackQuorum: 1 }));
    const [trash, settings] = await Promise.all([
      Mirror.open(region.trash, stopping),
      Mirror.open(region.settings, stopping),
    ]);
    const roots = new Roots(region.archives, stopping);

    const budgetBytes = (): number => config.prefetchMegabytes * 2 ** 20;
    const catalog = new Catalog(region, roots, store, config.bucketPrefix, budgetBytes() * CATALOG_SHARE);
    const cache = new ChunkCache(budgetBytes() * (1 - CATALOG_SHARE), (chunk, into) => readChunk(store, chunk, into));
    const reconciled = new Restoration(region).untilOver(stopping);
    // A worker that awaits it meets any failure itself.
    reconciled.catch(() => undefined);
    const index = new SegmentIndex(region, stopping);
    const policies = new OffloadPolicies(settings, roots, index);
    const id = randomUUID();
    const shares = await Shares.open(region, id, stopping);
    const attempts = new Attempts(region, stopping);
    const parts = {
      region,
      logger,
      store,
      marker,
      ledgers,
      catalog,
      segments: index,
      attempts,
      shares,
      policies,
      reconciled,
      stopping,
    };
    const uploader = own(new Uploader(parts));
    metrics?.add(offloaderMetrics(parts, uploader, cache), stopping);
    own(new SegmentDropper(parts));
    own(new Sweeper(parts, await Mirror.open(attempts.table, stopping)));
    own(new Pruner(parts, roots));
    own(new TrashCollector(parts, trash));
    await Promise.all([index.start(), roots.start()]);
    const warmRanges = own(new WarmRanges(parts, cache));
    const resize = (): void => {
      catalog.resize(budgetBytes() * CATALOG_SHARE);
      cache.resize(budgetBytes() * (1 - CATALOG_SHARE));
      warmRanges.trim();
    };
    resize();
    onReconfigured?.(resize);
    const handlers = offloaderHandlers(
      catalog,
      own(new ColdReads(catalog, cache, () => config.readAheadMegabytes * 2 ** 20)),
    );

    const addServices = (server: Server): void => {
      server.addService(offloaderService, handlers);
      server.addService(archiveTools.Verifier.service, verifierHandlers(parts, config.bucketPrefix));
      server.addService(archiveTools.Warmer.service, warmRanges.handlers);
      server.addService(Restorer.service, restoreHandlers(parts, config.bucketPrefix));
    };
    const listener = await serveGrpc(config, config.port, addServices, { tls });
    stops.unshift(() => {
      listener.close();
    });
    const { address } = listener;
    const place = await placeOf(config);
    stops.unshift(await region.register('offloader', id, { address, zone: config.zone, place }));
    return { address, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
