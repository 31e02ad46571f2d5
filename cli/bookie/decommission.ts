import { counted } from '../../lib/runtime/counted.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { DrainReport } from '../../services/broker/admin/storage-reports.js';
import type { AdminFlags } from './flags.js';
import { poller } from './polling.js';
import { callStorage } from './storage-api.js';
import { commandLine, nameOfBookie, nameOfLedger, print, weaknessOf } from './wording.js';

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

/** Empty if the bookie is not needed any more. */
export function workLeft({ bookie, obstacle, belowFullStrength, weak: [example] }: DrainReport): string {
  if (bookie.ledgers > 0)
    return `${counted(bookie.ledgers, 'ledger')} left${obstacle ? `; waiting, since ${obstacle}` : ''}`;
  if (belowFullStrength === 0) return '';
  const such = example ? `, such as ${weaknessOf(example)}` : '';
  return `waiting, since it may hold a copy of ${counted(belowFullStrength, 'ledger')} below full strength${such}`;
}

/** Progress goes to standard error, so that standard output is the outcome alone. */
async function awaitDrained(flags: AdminFlags, first: DrainReport): Promise<DrainReport> {
  const poll = poller<DrainReport>(flags.adminUrl, drainPath(first.bookie.id));
  let shown = '';
  for (let report = first; ;) {
    checkCanEnd(flags, report);
    const progress = workLeft(report);
    if (progress && progress !== shown) console.error(`Bookie ${report.bookie.id}: ${(shown = progress)}`);
    report = await poll();
    // Twice in a row: a scan is no snapshot, and a broker may have chosen the bookie just before it heard the order.
    if (report.isDraining && !workLeft(report) && !progress) return report;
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
