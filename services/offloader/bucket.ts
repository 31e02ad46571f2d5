import type { Logger } from 'pino';
import { FolderStore } from '../../lib/archive/folder-store.js';
import { ObjectError, type ObjectStore } from '../../lib/archive/store.js';
import { backoffMs, pause } from '../../lib/runtime/async.js';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import type { OffloaderConfig } from './config.js';

const RECHECK_MS_MAX = 30_000;

export async function openBucket({ bucket, bucketDir, s3Endpoint, s3Region }: OffloaderConfig): Promise<ObjectStore> {
  if (bucket && !bucketDir) {
    // The SDK is slow to load, and a folder does not need it.
    const { S3Store } = await import('../../lib/archive/s3-store.js');
    return new S3Store({ bucket, endpoint: s3Endpoint, region: s3Region });
  }
  if (bucket || !bucketDir) throw new SetupError('the offloader needs exactly one of --bucket and --bucket-dir');
  if (s3Endpoint ?? s3Region) throw new SetupError('--s3-endpoint and --s3-region go with --bucket, not --bucket-dir');
  return new FolderStore(bucketDir);
}

/** Throws SetupError if the bucket refuses us. If it cannot be reached, says so and goes on asking in the background. */
export async function checkBucket(check: () => Promise<void>, logger: Logger, stopping: AbortSignal): Promise<void> {
  const stopped = (): boolean => stopping.aborted;
  async function recheck(): Promise<void> {
    for (let failures = 1; ; failures++) {
      await pause(backoffMs(failures, RECHECK_MS_MAX), stopping);
      if (stopped()) return;
      try {
        await check();
        logger.info('the bucket can be reached now');
        return;
      } catch (error) {
        if (error instanceof SetupError) logger.error(messageOf(error));
      }
    }
  }

  try {
    await check();
  } catch (error) {
    if (!(error instanceof ObjectError)) throw error;
    logger.warn(`cannot reach the bucket, and will keep trying: ${error.detail}`);
    void recheck();
  }
}
