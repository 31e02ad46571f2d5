/** The least index below the count of which the test holds, or the count. The test must turn true only once. */
export function bisect(count: number, isPast: (index: number) => boolean): number {
  let low = 0;
  for (let high = count; low < high;) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
