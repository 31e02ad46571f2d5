import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { Region } from '../metadata/region.js';
import { stampName } from '../metadata/stamps.js';
import { MetadataUnavailableError } from '../metadata/store.js';
import { toError } from '../runtime/errors.js';
import type { LedgerMetadata, StoredLedger } from './environment.js';
import type { Answer } from './network.js';

/** Ledger records in a region's metadata store. */
export class RegionMetadata implements LedgerMetadata {
  constructor(private readonly region: Region) {}

  async get(ledgerId: number): Promise<StoredLedger | undefined> {
    const row = await this.region.ledgers.get(stampName(ledgerId));
    if (row || (await this.region.isStoreOurs())) return row;
    throw new MetadataUnavailableError(`the metadata store no longer holds region ${this.region.name}`);
  }

  read(ledgerId: number, answer: Answer<StoredLedger | undefined>): void {
    void this.get(ledgerId).catch(toError).then(answer);
  }

  swap(ledgerId: number, revision: number, next: LedgerRecord, answer: Answer<StoredLedger | undefined>): void {
    const { ledgers, store } = this.region;
    const name = stampName(ledgerId);
    void store
      .transact({ guards: [ledgers.guard(name, { revision })], puts: [ledgers.put(name, next)] })
      .then(async (written) => (written === undefined ? this.get(ledgerId) : { value: next, revision: written }))
      .catch(toError)
      .then(answer);
  }
}
