export { without, type EntryRun } from '../../lib/ledger/runs.js';
