import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import path from 'node:path';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { Admin } from '../support/admin.js';
import { LocalCluster } from '../support/local-cluster.js';
import { Dice } from './dice.js';
import { bookieFaults, serviceFaults, type Faults, type Scene } from './faults.js';
import { Fleet, REGION } from './fleet.js';
import { awaitFullStrength } from './strength.js';
import { PATIENCE_MS, Workload } from './workload.js';

const CALM_MS_MAX = 2500;
const PROBLEMS_MAX = 20;

export interface ChaosOptions {
  readonly dir: string;
  readonly seed: string;
  readonly durationMs: number;
  readonly sendsPerSecond: number;
}

/** One run: the load and two series of faults side by side, then the healing, and the verdict. */
export class ChaosRun {
  readonly #faultCounts = new Map<string, number>();
  readonly #problems = new Set<string>();
  readonly #failing = new AbortController();
  readonly #startMs = performance.now();

  constructor(private readonly options: ChaosOptions) {}

  /** Prints as it goes. Resolves to whether all is well. */
  async perform(): Promise<boolean> {
    const { dir, sendsPerSecond } = this.options;
    const cluster = new LocalCluster(dir);
    await cluster.up({ regions: [REGION], brokers: 2, bookies: 4, etcdMembers: 3 });
    const { serviceUrl, adminUrl } = cluster.region(REGION);
    const fleet = await Fleet.open(cluster);
    const workload = new Workload(serviceUrl, path.join(dir, 'history'), new Admin(adminUrl), this.#fail);
    try {
      await workload.start(sendsPerSecond);
      await Promise.all([serviceFaults, bookieFaults].map((faultsIn) => this.#inflictAll(fleet, faultsIn)));
      if (this.#problems.size === 0) await this.#conclude(fleet, workload);
    } catch (error) {
      this.#fail(messageOf(error));
    }
    await workload.close();
    await fleet.region.store.close();
    await cluster.down();
    this.#summarize(workload);
    return this.#problems.size === 0;
  }

  /** Goes on past the time, if it must, until every kind has had a turn. */
  async #inflictAll(fleet: Fleet, faultsIn: (scene: Scene) => Faults): Promise<void> {
    const { signal } = this.#failing;
    const dice = new Dice(`${this.options.seed}/${faultsIn.name}`);
    const faults = Object.entries(faultsIn({ fleet, dice, say: this.#say }));
    for (const [kind] of faults) this.#faultCounts.set(kind, 0);
    const endMs = performance.now() + this.options.durationMs;
    let turns = 0;
    try {
      for (const [kind, fault] of new Dice(`${this.options.seed}/order of ${faultsIn.name}`).deal(faults)) {
        await pause(dice.between(0, CALM_MS_MAX), signal);
        if (signal.aborted || (turns++ >= faults.length && performance.now() > endMs)) return;
        fleet.checkNoneHasEnded();
        this.#faultCounts.set(kind, (this.#faultCounts.get(kind) ?? 0) + 1);
        await fault();
      }
    } catch (error) {
      this.#fail(messageOf(error));
    }
  }

  async #conclude(fleet: Fleet, workload: Workload): Promise<void> {
    this.#say('the faults are over');
    await workload.settle();
    fleet.checkNoneHasEnded();
    this.#say('SIGKILL of every broker, so that what follows comes from storage');
    await Promise.all(fleet.all('broker').map((broker) => fleet.kill(broker)));
    await Promise.all(fleet.all('broker').map((broker) => fleet.start(broker)));
    // A subscription that does not drain is for the checker to explain.
    await workload.drain().catch((error: unknown) => {
      this.#fail(messageOf(error));
    });
    this.#say('reading every topic');
    await workload.readTopics();
    this.#say('verifying every copy');
    await awaitFullStrength(fleet.region, () => true, 2 * PATIENCE_MS).catch((error: unknown) => {
      this.#fail(messageOf(error));
    });
    for (const { topic, kind, count, examples } of workload.judge()) {
      this.#fail(`${topic}: ${count} ${kind}, such as: ${examples.join('; ')}`);
    }
    assert(workload.tally.receipted > 0, 'no send had a receipt');
    fleet.checkNoneHasEnded();
  }

  #summarize({ tally, deliveries }: Workload): void {
    const seconds = (timeMs: number) => `${(timeMs / 1000).toFixed(1)} s`;
    const stallBegan = seconds(tally.longestWaitBeganMs - this.#startMs);
    console.log(
      [
        `\nFaults with seed ${this.options.seed}:`,
        ...[...this.#faultCounts].map(([kind, count]) => `${String(count).padStart(6)} ${kind}`),
        `Sends: ${tally.sent}, of which ${tally.receipted} had a receipt. Deliveries: ${deliveries}.`,
        `Longest stall of a send: ${seconds(tally.longestWaitMs)}, from ${stallBegan}, for ${tally.longestWaiter}.`,
        ...[...this.#problems].map((problem) => `FAILED: ${problem}`),
        ...(this.#problems.size === 0
          ? ['Nothing was lost, duplicated, reordered, invented or wrongly redelivered.']
          : []),
      ].join('\n'),
    );
  }

  readonly #say = (what: string): void => {
    console.log(`${((performance.now() - this.#startMs) / 1000).toFixed(1).padStart(7)} s  ${what}`);
    appendFileSync(path.join(this.options.dir, 'logs', 'faults.log'), `${new Date().toISOString()} ${what}\n`);
  };

  readonly #fail = (problem: string): void => {
    this.#failing.abort();
    if (this.#problems.has(problem) || this.#problems.size >= PROBLEMS_MAX) return;
    this.#problems.add(problem);
    this.#say(problem);
  };
}
