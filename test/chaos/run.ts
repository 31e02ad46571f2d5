import assert from 'node:assert/strict';
import path from 'node:path';
import { Admin } from '../support/admin.js';
import { LocalCluster } from '../support/local-cluster.js';
import { bookieFaults, serviceFaults, wrapFaults } from './faults.js';
import { Fleet } from './fleet.js';
import type { Proceedings } from './proceedings.js';
import { awaitFullStrength } from './strength.js';
import { PATIENCE_MS, TOPICS, Workload } from './workload.js';

const REGION = 'east';

/** The load and two series of faults side by side, then the healing, and the verdict. */
export async function runInOneRegion(run: Proceedings): Promise<void> {
  const { dir, sendsPerSecond } = run.options;
  const cluster = new LocalCluster(dir);
  await cluster.up({ regions: [REGION], brokers: 2, bookies: 4, etcdMembers: 3 });
  const { serviceUrl, adminUrl } = cluster.region(REGION);
  const fleet = await Fleet.open(cluster, REGION);
  const workload = new Workload(serviceUrl, path.join(dir, 'history'), new Admin(adminUrl), run.fail);
  await run.attempt(async () => {
    await workload.start(sendsPerSecond);
    await Promise.all(
      [serviceFaults, bookieFaults].map((faultsIn) =>
        run.inflict(faultsIn.name, (dice) =>
          wrapFaults(faultsIn({ fleet, topics: TOPICS, dice, say: run.say }), (fault) => {
            fleet.checkNoneHasEnded();
            return fault();
          }),
        ),
      ),
    );
    if (run.isWell) await conclude(run, fleet, workload);
  });
  await workload.close();
  await fleet.region.store.close();
  await cluster.down();
  run.summarize(workload.tally, workload.deliveries);
}

async function conclude(run: Proceedings, fleet: Fleet, workload: Workload): Promise<void> {
  run.say('the faults are over');
  await workload.settle();
  fleet.checkNoneHasEnded();
  run.say('SIGKILL of every broker, so that what follows comes from storage');
  await fleet.killAll(fleet.all('broker'));
  await fleet.startAll(fleet.all('broker'));
  // A subscription that does not drain is for the checker to explain.
  await run.attempt(() => workload.drain());
  run.say('reading every topic');
  await workload.readTopics();
  run.say('verifying every copy');
  await run.attempt(() => awaitFullStrength(fleet.region, () => true, 2 * PATIENCE_MS));
  run.noteViolations(workload.judge());
  assert(workload.tally.receipted > 0, 'no send had a receipt');
  fleet.checkNoneHasEnded();
}
