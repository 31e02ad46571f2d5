import type { Logger } from 'pino';
import type { LedgerClient } from '../../../lib/ledger/ledger-client.js';
import type { Region } from '../../../lib/metadata/region.js';
import type { Collector } from '../collector.js';
import type { Standing } from '../standing.js';
import type { Storage } from '../storage.js';
import type { Presence } from './presence.js';
import type { Throttle } from './throttle.js';
import type { Troubles } from './troubles.js';

export interface BookieParts {
  readonly bookieId: string;
  readonly region: Region;
  readonly storage: Storage;
  readonly ledgers: LedgerClient;
  readonly collector: Collector;
  readonly standing: Standing;
  readonly logger: Logger;
  /** Aborts when the bookie stops. */
  readonly signal: AbortSignal;
}

export interface RepairParts extends BookieParts {
  readonly presence: Presence;
  readonly troubles: Troubles;
  /** For all that is read to make a copy whole. */
  readonly throttle: Throttle;
}
