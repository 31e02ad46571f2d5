import type { Patch } from './patches.js';

/** Takes a safety rule out, by putting one expression in the place of another. */
export interface Mutation {
  /** The checks that may be the first to notice. */
  readonly caughtBy: readonly string[];
  /** The kinds of fault that show it soonest. Storms then have no others. */
  readonly faults?: readonly string[];
  readonly file: string;
  /** The expression. If that is not unique, it stands between {{ and }} in text that is. */
  readonly find: string;
  readonly replace: string;
}

/** The change holds only while `takeOut` has named the rule, so that one process can try them all. */
export function toPatch(rule: string, { file, find, replace }: Mutation): Patch {
  const [before = '', expression, after = ''] = find.includes('{{') ? find.split(/\{\{|\}\}/) : ['', find];
  const choice = `(globalThis.missingRule === '${rule}' ? (${replace}) : (${expression}))`;
  return { file, find: `${before}${expression}${after}`, replace: before + choice + after };
}

export function takeOut(rule: string): void {
  Object.assign(globalThis, { missingRule: rule });
}

/** The simulation of one region must fail without any one of these. */
export const MUTATIONS: Record<string, Mutation> = {
  'recovery-reads-fence': {
    caughtBy: ['fences', 'absence'],
    faults: ['raceWriters'],
    file: 'services/bookie/handlers.ts',
    find: 'if ({{request.fence}}) await storage.fence(ledgerId);',
    replace: 'false',
  },
  'ack-after-sync': {
    caughtBy: ['copies', 'fences', 'absence'],
    file: 'services/bookie/journal.ts',
    find: 'if ({{last && !this.#failure}}) last.listeners.push(listener);',
    replace: 'false',
  },
  'fence-survives-restart': {
    caughtBy: ['fences', 'absence'],
    faults: ['fenceAndRestart'],
    file: 'services/bookie/storage.ts',
    find: 'this.journal.append(fenceRecord(ledgerId))',
    replace: 'undefined',
  },
  'recovery-coverage': {
    caughtBy: ['ledger end'],
    faults: ['raceWriters'],
    file: 'lib/ledger/fragments.ts',
    find: 'return {{ensemble.length - ackQuorum + 1}};',
    replace: '1',
  },
  'limbo-is-not-absence': {
    caughtBy: ['ledger end'],
    faults: ['loseOneOfTwoCopies'],
    file: 'lib/ledger/recovery.ts',
    find: 'if ({{link.bookie !== bookie}}) missed(',
    replace: 'false',
  },
  'owner-guard': {
    caughtBy: ['topic log', 'cursors', 'dispatch', 'crash', 'liveness'],
    faults: ['strandOwner'],
    file: 'services/broker/ownership/tenure.ts',
    find: '[{{tenure.guard}}, ...',
    replace: "{ key: 'never written', revision: 0 }",
  },
  'entry-log-sync': {
    caughtBy: ['copies'],
    file: 'services/bookie/entry-logs.ts',
    find: 'await file.sync()',
    replace: 'undefined',
  },
  'ack-receipt-after-save': {
    caughtBy: ['cursors', 'dispatch'],
    faults: ['killBroker'],
    file: 'services/broker/cursors/cursor-log.ts',
    find: 'return {{(this.#nextWriteDone ??= deferred()).promise}};',
    replace: 'Promise.resolve()',
  },
  'subscribe-confirms-ownership': {
    caughtBy: ['cursors', 'dispatch'],
    faults: ['strandOwner'],
    file: 'services/broker/topic/subscriptions.ts',
    find: 'await store?.confirmOwnership()',
    replace: 'undefined',
  },
  'keys-drain-before-moving': {
    caughtBy: ['dispatch'],
    file: 'services/broker/dispatch/key-router.ts',
    find: '{{holding !== undefined && holding.consumer !== owner}};',
    replace: 'false',
  },
  'returned-entries-go-first': {
    caughtBy: ['dispatch', 'liveness'],
    file: 'services/broker/dispatch/dispatcher.ts',
    find: 'if ({{this.returned.offsets.size > 0}}) return this.#serveLane',
    replace: 'this.returned.offsets.size > 0 && this.#readOffset >= this.reader.endOffset',
  },
  'redelivery-counts-are-stored': {
    caughtBy: ['dispatch'],
    faults: ['killBroker'],
    file: 'services/broker/topic/ack-applier.ts',
    find: 'this.store?.changesTo(cursor).noteRedeliveries(run.origin, sequence, count)',
    replace: 'undefined',
  },
};
