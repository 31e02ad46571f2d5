import type { OffloadLag } from '../../lib/metadata/offload-progress.js';
import { counter, gauge, histogram, type Family } from '../../lib/metrics/family.js';
import type { Collector } from '../../lib/metrics/registry.js';
import type { ChunkCache } from './chunk-cache.js';
import { LagSurvey } from './lag-survey.js';
import type { Parts } from './parts.js';
import type { Uploader } from './uploader.js';

/** The lag is the region's, so every offloader tells the same. */
function lagFamilies({ ledgers, bytes, nowMs, sinceMs }: OffloadLag): Family[] {
  return [
    gauge('geminga_offload_lag_ledgers', 'Sealed ledgers that are due in the bucket.', ledgers),
    gauge('geminga_offload_lag_bytes', 'Their size.', bytes),
    gauge('geminga_offload_lag_seconds', 'For how long the first of them has been due.', (nowMs - sinceMs) / 1000),
  ];
}

export function offloaderMetrics({ segments, policies }: Parts, uploader: Uploader, cache: ChunkCache): Collector {
  const survey = new LagSurvey(segments, policies);
  return async () => {
    const lag = await survey.lag();
    return [
      ...(lag ? lagFamilies(lag) : []),
      counter('geminga_offloaded_bytes_total', 'Bytes that this offloader has uploaded.', uploader.uploadedBytes),
      counter(
        'geminga_offload_failures_total',
        'Uploads that have failed, and are tried again.',
        uploader.failureCount,
      ),
      histogram('geminga_bucket_fetch_seconds', 'Fetches of blocks from the bucket.', cache.fetchTimes),
      counter('geminga_prefetch_hits_total', 'Chunks that were in memory when a reader came.', cache.hits),
      counter('geminga_prefetch_misses_total', 'Chunks that a reader had to wait for.', cache.misses),
    ];
  };
}
