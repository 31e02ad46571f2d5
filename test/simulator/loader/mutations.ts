import type { Patch } from './patches.js';

/** Safety rules, each with the change that takes it out. The simulation must fail without any one of them. */
export const MUTATIONS: Record<string, Patch> = {
  'recovery-reads-fence': {
    file: 'services/bookie/handlers.ts',
    find: 'if (fence) await storage.fence(ledgerId);',
    replace: '',
  },
  'ack-after-sync': {
    file: 'services/bookie/journal.ts',
    find: 'if (last && !this.#failure) last.listeners.push(listener);',
    replace: 'if (false);',
  },
  'fence-survives-restart': {
    file: 'services/bookie/storage.ts',
    find: 'this.journal.append(fenceRecord(ledgerId));',
    replace: '',
  },
  'recovery-coverage': {
    file: 'lib/ledger/fragments.ts',
    find: 'return ensemble.length - ackQuorum + 1;',
    replace: 'return 1;',
  },
  'owner-guard': {
    file: 'services/broker/ownership/tenure.ts',
    find: '[tenure.guard, ...',
    replace: '[...',
  },
  'entry-log-sync': {
    file: 'services/bookie/flush.ts',
    find: 'await file.sync();',
    replace: '',
  },
  'ack-receipt-after-save': {
    file: 'services/broker/cursors/cursor-log.ts',
    find: 'return (this.#nextWriteDone ??= deferred()).promise;',
    replace: 'return Promise.resolve();',
  },
};
