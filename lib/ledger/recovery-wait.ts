import type { Region } from '../metadata/region.js';
import { stampName } from '../metadata/stamps.js';
import { deferred } from '../runtime/async.js';
import { ticksIn, type Ticking } from './clock.js';
import type { StoredLedger } from './environment.js';
import { LedgerError } from './ledgers.js';

/** Long enough for a recovery that can succeed, since a trouble stays on record for a while after a bookie's return. */
const TROUBLE_GRACE_MS = 3000;

/** Those who wait for one recovery. If it drags on and repair has given up on the ledger, they are told; it goes on. */
export class RecoveryWait implements Ticking {
  #outcome = deferred<StoredLedger>();
  #ticks = 0;
  #isLooking = false;

  constructor(
    private readonly region: Region,
    private readonly ledgerId: number,
  ) {}

  join(): Promise<StoredLedger> {
    if (this.#ticks >= ticksIn(TROUBLE_GRACE_MS)) this.#lookForTrouble();
    return this.#outcome.promise;
  }

  tick(): void {
    if (++this.#ticks % ticksIn(TROUBLE_GRACE_MS) === 0) this.#lookForTrouble();
  }

  settle(outcome: StoredLedger | LedgerError): void {
    if (outcome instanceof LedgerError) this.#outcome.reject(outcome);
    else this.#outcome.resolve(outcome);
  }

  #lookForTrouble(): void {
    if (this.#isLooking) return;
    this.#isLooking = true;
    // The recovery itself reports an outage of the store.
    void this.#findTrouble()
      .catch(() => undefined)
      .then((error) => {
        this.#isLooking = false;
        if (!error) return;
        this.#outcome.reject(error);
        this.#outcome = deferred();
      });
  }

  async #findTrouble(): Promise<LedgerError | undefined> {
    const { region, ledgerId } = this;
    const name = stampName(ledgerId);
    const trouble = await region.troubles.get(name);
    const record = trouble && (await region.ledgers.get(name));
    // Once the record is closed or deleted, the recovery is about to see that.
    if (!record || record.value.state === 'closed') return undefined;
    return new LedgerError(
      'unreadable',
      `ledger ${ledgerId} cannot be recovered: ${trouble.value.cause}; bring a missing bookie or file back, ` +
        `or give up what is gone with "geminga bookie accept-loss ${ledgerId}"`,
    );
  }
}
