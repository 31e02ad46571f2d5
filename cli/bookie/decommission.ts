import { pause } from '../../lib/runtime/async.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { DrainReport } from '../../services/broker/admin/storage-reports.js';
import type { AdminFlags } from './flags.js';
import { AdminError, callStorage } from './storage-api.js';
import { commandLine, counted, nameOfBookie, nameOfLedger, print } from './wording.js';

const POLL_MS = 500;
/** A large region's scan takes longer, and is given as long a rest. */
const POLL_MS_MAX = 5000;
const OUTAGE_PATIENCE_MS = 5 * 60_000;

const drainPath = (bookie: string): string => `/bookies/${encodeURIComponent(bookie)}/drain`;

function checkCanEnd(flags: AdminFlags, { bookie, isDraining, troubled, troubledCount }: DrainReport): void {
  if (!isDraining) throw new SetupError(`the decommission of bookie ${bookie.id} has been cancelled`);
  const [ledger] = troubled;
  if (!ledger) return;
  const others = troubledCount > 1 ? `, nor can ${troubledCount - 1} more` : '';
  throw new SetupError(
    `ledger ${nameOfLedger(ledger)} cannot be moved${others}: ${ledger.cause}. The bookie is still draining: bring ` +
      `back the bookies that are down, or see "${commandLine(flags, 'accept-loss')}", and then run this again`,
  );
}

/** Outwaits the restart of a broker, or of etcd. The bookies do the moving, and need no broker for it. */
async function poll(flags: AdminFlags, bookieId: string): Promise<DrainReport> {
  const deadlineMs = performance.now() + OUTAGE_PATIENCE_MS;
  for (let failures = 0; ; failures++) {
    try {
      return await callStorage<DrainReport>(flags.adminUrl, 'GET', drainPath(bookieId));
    } catch (error) {
      if (!(error instanceof AdminError && error.isPassing) || performance.now() > deadlineMs) throw error;
      if (failures === 0) console.error(`Waiting for the broker: ${error.message}`);
      await pause(POLL_MS);
    }
  }
}

/** Progress goes to standard error, so that standard output is the outcome alone. */
async function awaitDrained(flags: AdminFlags, first: DrainReport): Promise<DrainReport> {
  let shown = '';
  for (let report = first, scanMs = 0; ;) {
    checkCanEnd(flags, report);
    const { bookie, obstacle } = report;
    const progress = `${counted(bookie.ledgers, 'ledger')} left${obstacle ? `; waiting, since ${obstacle}` : ''}`;
    if (bookie.ledgers > 0 && progress !== shown) console.error(`Bookie ${bookie.id}: ${(shown = progress)}`);
    await pause(Math.min(Math.max(POLL_MS, scanMs), POLL_MS_MAX));
    const askedAtMs = performance.now();
    report = await poll(flags, bookie.id);
    scanMs = performance.now() - askedAtMs;
    // Twice in a row: a scan is no snapshot, and a broker may have chosen the bookie just before it heard the order.
    if (report.isDraining && report.bookie.ledgers === 0 && bookie.ledgers === 0) return report;
  }
}

export async function decommission(
  name: string,
  flags: AdminFlags & { readonly wait: boolean; readonly cancel?: boolean },
): Promise<void> {
  if (name.trim() === '') throw new SetupError('name a bookie by its id or its host:port');
  const begun = await callStorage<DrainReport>(flags.adminUrl, flags.cancel ? 'DELETE' : 'PUT', drainPath(name));
  const { bookie } = begun;
  if (flags.cancel) {
    print(flags, begun, [`Bookie ${nameOfBookie(bookie)} is not draining, and may take new ledgers.`]);
  } else if (flags.wait) {
    const report = await awaitDrained(flags, begun);
    const next =
      report.bookie.state === 'down'
        ? 'Its folder may be removed'
        : 'Its process may be stopped, and its folder removed';
    print(flags, report, [`No ledger is left on bookie ${nameOfBookie(report.bookie)}. ${next}.`]);
  } else {
    print(flags, begun, [
      `Bookie ${nameOfBookie(bookie)} is draining, with ${counted(bookie.ledgers, 'ledger')} to go.`,
      `Before you remove it, wait for: ${commandLine(flags, `decommission ${bookie.id}`)}`,
    ]);
  }
}
