/** Consecutive entries of a ledger. It is empty if it ends before it starts. */
export interface EntryRun {
  first: number;
  last: number;
}

/** What is left of the run without the others, which are in rising order and do not overlap. */
export function without({ first, last }: EntryRun, others: readonly EntryRun[]): EntryRun[] {
  const left: EntryRun[] = [];
  let next = first;
  for (const other of others) {
    if (other.first > last) break;
    if (other.first > next) left.push({ first: next, last: other.first - 1 });
    next = Math.max(next, other.last + 1);
  }
  return next <= last ? [...left, { first: next, last }] : left;
}
