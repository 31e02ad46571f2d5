// Made-up frames against a broker in this process: see docs/producers.md.
import { randomInt } from 'node:crypto';
import { Worker } from 'node:worker_threads';
import { Command } from 'commander';
import { exitOnSignals, positiveNumber } from '../support/scripts.js';
import { FuzzRun } from './fuzz-run.js';

const { minutes, seed } = new Command('npm run fuzz --')
  .option('--minutes <count>', 'how long it goes on', positiveNumber, 1)
  .option('--seed <number>', 'decides the frames of each connection', positiveNumber, randomInt(1, 1e6))
  .parse()
  .opts<{ minutes: number; seed: number }>();

// An endless loop in the broker would stop this thread's own time-outs too.
const rounds = new Int32Array(new SharedArrayBuffer(4));
const WATCHDOG = `
  const { workerData: rounds } = require('node:worker_threads');
  while (Atomics.wait(rounds, 0, rounds[0], 120_000) !== 'timed-out');
  require('node:fs').writeSync(2, 'Round ' + rounds[0] + ' has hung.\\n');
  process.kill(process.pid, 'SIGKILL');`;
new Worker(WATCHDOG, { eval: true, execArgv: [], workerData: rounds }).unref();

exitOnSignals();
console.log(`Seed ${seed}`);
const endMs = performance.now() + minutes * 60_000;
const report = await FuzzRun.perform(seed, (round) => {
  Atomics.store(rounds, 0, round);
  Atomics.notify(rounds, 0);
  return performance.now() < endMs;
});
console.log(report);
process.exit(0);
