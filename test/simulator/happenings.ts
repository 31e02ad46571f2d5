/** What a run counts. Each must occur in any few hundred seeds, or the simulation has lost its reach. */
export const HAPPENINGS = [
  'send receipted',
  'ack receipted',
  'message given back and sent again',
  'delayed message sent',
  'topic ledger sealed',
  'cursor snapshot installed',
  'shard changed hands',
  'ensemble changed',
  'ledger recovered',
  'ledger deleted',
  'add refused as fenced',
  'lease lapsed',
  'metadata write applied after its caller gave up',
  'index synced',
  'extent moved',
  'entry log deleted',
  'write torn',
  'sync failed',
  'write found no room',
  'add refused as full',
  'disk wiped',
  'bookie went on under a new id',
  'closed ledger repaired',
  'damaged blocks replaced',
] as const;

export const GEO_HAPPENINGS = [
  'send receipted',
  'send receipted under the zero-loss policy',
  'send refused',
  'send repeated in another region',
  'ack receipted',
  'ack sent after a reconnection',
  'seek answered',
  'entries relayed',
  'lease lapsed',
  'region down',
  'region lost',
  'region rebuilt',
] as const;

export type Happening = (typeof HAPPENINGS | typeof GEO_HAPPENINGS)[number];
