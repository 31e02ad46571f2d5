import type { Logger } from 'pino';
import { startConfigured } from '../../lib/config/configured-service.js';
import type { NodeConfig } from '../../lib/config/node-config.js';
import { EtcdStore } from '../../lib/metadata/etcd-store.js';
import type { EtcdTls } from '../../lib/metadata/etcd-tls.js';
import { Region } from '../../lib/metadata/region.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { backoffMs, pause } from '../../lib/runtime/async.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { RunningService, ServiceContext } from '../../lib/runtime/service.js';
import { checkStart } from '../config/start-checks.js';
import type { ProcessSettings } from '../settings/schemas.js';
import { BOOKIE_HEADROOM_BYTES, USUAL_HEADROOM_BYTES } from './heap-headroom.js';
import { READY_MESSAGE, runUntilSignalled, type Stoppable } from './lifetime.js';
import { startMonitoring } from './monitoring.js';
import { openRegionTls } from './region-tls.js';
import { startingGate } from './starting-gate.js';
import { holdYoungGeneration, releaseYoungGeneration } from './young-generation.js';

export async function connectToEtcd(
  { etcd, etcdWaitSeconds }: Pick<ProcessSettings, 'etcd' | 'etcdWaitSeconds'>,
  logger: Logger,
  tls: EtcdTls | undefined,
): Promise<EtcdStore> {
  const deadlineMs = performance.now() + etcdWaitSeconds * 1000;
  for (let failures = 0; ; failures++) {
    try {
      return await EtcdStore.connect(etcd, logger, tls);
    } catch (error) {
      if (performance.now() >= deadlineMs) throw error;
      await pause(backoffMs(failures, 500));
    }
  }
}

/** Runs one service as this process. */
export async function runService(
  node: NodeConfig,
  load: () => Promise<(context: ServiceContext) => Promise<RunningService>>,
): Promise<void> {
  const { logger } = node;
  const settings = node.values as ProcessSettings;
  const startOnRegion = async (crash: ServiceContext['crash']): Promise<Stoppable> => {
    checkStart(node.spec.role, node.values);
    let whyNotReady = (): string | undefined => 'it is starting';
    const metrics = await startMonitoring(node, () => whyNotReady());
    const { tls, etcdTls } = await openRegionTls(settings, settings.region, logger);
    const start = await load();
    releaseYoungGeneration();
    await startingGate();
    const store = await connectToEtcd(settings, logger, etcdTls);
    try {
      const region = await Region.open(store, settings.region);
      store.pin(region.pin, crash);
      const shutDown = (): void => void process.emit('SIGTERM');
      const service = await startConfigured(node, { region, tls, metrics, crash, shutDown }, start);
      // It works on whole blocks, and so makes few objects however busy it is.
      if (node.spec.role === 'bookie') holdYoungGeneration();
      whyNotReady = (): string | undefined => service.whyNotReady?.();
      // Whoever started the process may be waiting for this line, so no stored level hides it.
      const level = node.local.get('logLevel')?.value as string;
      const announcer = logger.isLevelEnabled('info') ? logger : logger.child({}, { level });
      announcer.info({ address: service.address }, READY_MESSAGE);
      return {
        drainMsMax: () => service.drainMsMax?.() ?? 0,
        async stop() {
          whyNotReady = (): string => 'it is stopping';
          await service.stop();
          await store.close();
        },
      };
    } catch (error) {
      throw error instanceof MetadataUnavailableError ? new SetupError(error.message) : error;
    }
  };
  await runUntilSignalled(
    logger,
    (crash) =>
      startOnRegion(crash).catch((error: unknown) => {
        // No one may be reading the standard error of a process that logs to a file.
        if (settings.logFile && error instanceof SetupError) logger.fatal(error.message);
        throw error;
      }),
    node.spec.role === 'bookie' ? BOOKIE_HEADROOM_BYTES : USUAL_HEADROOM_BYTES,
  );
}
