import type { RestoreRecord } from '../../../proto/generated/geminga/RestoreRecord.js';
import { heldFrom, joinGaps } from '../../../lib/log/gaps.js';
import { offsetOf } from './candidates.js';
import type { Mentions } from './cursor-logs.js';
import type { Life } from './lives.js';
import { report, type Attempt } from './parts.js';

/** Whether nothing tells which bookies and which bucket the region had. */
export const isBlind = ({ isRebuild, isStandalone }: RestoreRecord): boolean => isRebuild && !isStandalone;

function isBeheaded({ origin, headers, annexes, gaps }: Life, mentions: Mentions): boolean {
  const firstOffset = heldFrom(joinGaps(gaps), 0);
  if (headers.size === 0) return firstOffset === 0 && (mentions.written.has(origin) || annexes.size > 0);
  return ![...headers.values()].some(({ start }) => offsetOf(start) <= firstOffset);
}

/**
 * With no backup, an offloader cannot tell the wrong bucket from one that was never written to. A topic whose start is
 * on no bookie can, and going on would cut it off from its history. Resolves to what to wait for, if anything.
 */
export async function awaitedBucket(attempt: Attempt, lives: Life[], mentions: Mentions): Promise<string | undefined> {
  const { region, state } = attempt;
  if (!isBlind(state) || state.isBucketGivenUp || (await region.bucket.get(''))) return undefined;
  const beheaded = lives.find((life) => life.fate === 'live' && isBeheaded(life, mentions));
  if (!beheaded) return undefined;
  return (
    `an offloader on the right bucket and prefix: the start of ${beheaded.name.full} is on no running bookie, and the ` +
    'bucket that was read has nothing of this region; to go on without it, run "geminga metadata proceed bucket"'
  );
}

/** Says what a rebuild went by, since it cannot know what it missed. */
export async function reportRebuild(attempt: Attempt, bookies: readonly string[]): Promise<void> {
  const bucket = (await attempt.region.bucket.get('')) ? 'the bucket' : 'no history in a bucket';
  const text =
    `there was no backup: the metadata is from ${bookies.length === 1 ? 'bookie' : 'bookies'} ${bookies.join(', ')} ` +
    `and ${bucket}, and every setting is the default, unless another region has it`;
  await report(attempt, 'rebuild', text);
}
