import { Range } from 'etcd3';
import type { RangeOutcome } from './etcd-batches.js';
import { PAGE_KEYS } from './store.js';

/** A rest of up to so many pages is cheap to walk whole. */
const WHOLE_PAGES_MAX = 10;

/** `count` is of all the range's keys, and `range_end` is outside it. */
export type ReadRange = (range: { key: Buffer; range_end: Buffer; limit: number }) => Promise<RangeOutcome>;

function sharedBytes(one: Buffer, other: Buffer): number {
  let bytes = 0;
  while (bytes < one.length && one[bytes] === other[bytes]) bytes++;
  return bytes;
}

/**
 * Pages through a prefix, from one of its keys on. There is at least one page, and any page may be short.
 *
 * etcd walks its index over a read's whole range whatever the limit, so pages that all ran to the prefix's end would
 * take quadratic time. A read here covers only the keys that share a stem with its start. The stem's length is a
 * guess, and decides only the cost: each read starts where the last one stopped, and the last runs to the prefix's end.
 */
export async function* scanRanges(
  read: ReadRange,
  prefix: string,
  from = prefix,
  limit = PAGE_KEYS,
): AsyncGenerator<RangeOutcome> {
  const whole = Range.prefix(prefix);
  const prefixBytes = Buffer.byteLength(prefix);
  let key = from === prefix ? whole.start : Buffer.from(from);
  let stemBytes = Buffer.byteLength(from);
  let keysLeft = Infinity;
  for (let wasFull = false; ;) {
    const isNarrow = stemBytes > prefixBytes && keysLeft > WHOLE_PAGES_MAX * limit;
    const { end } = isNarrow ? Range.prefix(key.subarray(0, stemBytes)) : whole;
    const page = await read({ key, range_end: end, limit });
    const [first, last] = [page.pairs[0], page.pairs[limit - 1]];
    const isWhole = end.equals(whole.end);
    keysLeft = (isWhole ? page.count : keysLeft) - page.pairs.length;
    if (first || isWhole) yield page;
    if (first && last) {
      key = Buffer.concat([last.key, Buffer.alloc(1)]);
      stemBytes = sharedBytes(first.key, last.key);
    } else {
      if (isWhole) return;
      // The neighbour of a stem that filled a page is likely to do so too. So is the next number, after a carry.
      const isCarry = key.length > stemBytes && /\d/.test(end.toString('latin1').slice(-1));
      if (!wasFull && !isCarry) stemBytes--;
      key = end;
    }
    wasFull = last !== undefined;
  }
}
