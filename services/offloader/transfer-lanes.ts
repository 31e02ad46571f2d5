import pLimit from 'p-limit';

/** Of ledgers of any size. A small one's time goes on round trips, which many can share. */
export const TRANSFERS_AT_ONCE = 32;
const SMALL_BYTES_MAX = 1 << 20;

export type Lanes = <Result>(sizeBytes: number, transfer: () => Promise<Result>) => Promise<Result>;

/** Lets only a few large ledgers move at once, since each holds buffers. The small ones cannot hold more than 32 MiB. */
export function transferLanes(largeAtOnce: number, stopping: AbortSignal): Lanes {
  const large = pLimit(largeAtOnce);
  return (sizeBytes, transfer) =>
    sizeBytes <= SMALL_BYTES_MAX
      ? transfer()
      : large(() => {
          stopping.throwIfAborted();
          return transfer();
        });
}
