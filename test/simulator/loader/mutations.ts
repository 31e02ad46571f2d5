import type { Patch } from './patches.js';

export interface Mutation extends Patch {
  /** The checks that may be the first to notice. */
  readonly caughtBy: readonly string[];
}

/** Safety rules, each with the change that takes it out. The simulation must fail without any one of them. */
export const MUTATIONS: Record<string, Mutation> = {
  'recovery-reads-fence': {
    caughtBy: ['fences', 'absence'],
    file: 'services/bookie/handlers.ts',
    find: 'if (request.fence) await storage.fence(ledgerId);',
    replace: '',
  },
  'ack-after-sync': {
    caughtBy: ['copies', 'fences', 'absence'],
    file: 'services/bookie/journal.ts',
    find: 'if (last && !this.#failure) last.listeners.push(listener);',
    replace: 'if (false);',
  },
  'fence-survives-restart': {
    caughtBy: ['fences', 'absence'],
    file: 'services/bookie/storage.ts',
    find: 'this.journal.append(fenceRecord(ledgerId));',
    replace: '',
  },
  'recovery-coverage': {
    caughtBy: ['ledger end'],
    file: 'lib/ledger/fragments.ts',
    find: 'return ensemble.length - ackQuorum + 1;',
    replace: 'return 1;',
  },
  'limbo-is-not-absence': {
    caughtBy: ['ledger end'],
    file: 'lib/ledger/recovery.ts',
    find: 'if (link.bookie !== bookie) missed(',
    replace: 'if (false) missed(',
  },
  'owner-guard': {
    caughtBy: ['topic log', 'cursors', 'crash', 'liveness'],
    file: 'services/broker/ownership/tenure.ts',
    find: '[tenure.guard, ...',
    replace: '[...',
  },
  'entry-log-sync': {
    caughtBy: ['copies'],
    file: 'services/bookie/entry-logs.ts',
    find: 'await file.sync();',
    replace: '',
  },
  'ack-receipt-after-save': {
    caughtBy: ['cursors'],
    file: 'services/broker/cursors/cursor-log.ts',
    find: 'return (this.#nextWriteDone ??= deferred()).promise;',
    replace: 'return Promise.resolve();',
  },
  'subscribe-confirms-ownership': {
    caughtBy: ['cursors'],
    file: 'services/broker/topic/subscriptions.ts',
    find: 'await store?.confirmOwnership();',
    replace: '',
  },
  'keys-drain-before-moving': {
    caughtBy: ['dispatch'],
    file: 'services/broker/dispatch/key-router.ts',
    find: 'holding !== undefined && holding.consumer !== owner;',
    replace: 'false;',
  },
  'returned-entries-go-first': {
    caughtBy: ['dispatch', 'liveness'],
    file: 'services/broker/dispatch/dispatcher.ts',
    find: 'if (this.returned.offsets.size > 0) return this.#serveLane',
    replace: 'if (this.returned.offsets.size > 0 && this.#readOffset >= this.reader.endOffset) return this.#serveLane',
  },
  'redelivery-counts-are-stored': {
    caughtBy: ['dispatch'],
    file: 'services/broker/topic/ack-applier.ts',
    find: 'this.store?.changesTo(cursor).noteRedeliveries(run.origin, sequence, count);',
    replace: '',
  },
};
