import { numbered } from '../support/messages.js';

/** What every sample holds, in both of its regions. It never changes, since old samples are checked against it. */
export const NAMESPACE = 'shop/orders';
export const TOPIC = `${NAMESPACE}/placed`;
export const PARTITIONED = `${NAMESPACE}/paid`;

export const ARCHIVED = numbered(20, 'only in the bucket ');
export const SEALED = numbered(20, 'in an entry log ');
export const FROM_WEST = numbered(5, 'from the other region ');
export const JOURNALED = numbered(20, 'only in the journal ');
export const ALL = [...ARCHIVED, ...SEALED, ...FROM_WEST, ...JOURNALED];
export const IN_PARTITIONS = numbered(6, 'in a partition ');

/** By the place in ALL. Those of the first 40 are in a cursor snapshot, and the rest in deltas. */
export const isAcked = (place: number) => place % 3 !== 0;
