import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ProcessEntry } from '../../cli/local/cluster-file.js';
import { eventually } from '../support/eventually.js';
import { DAMAGES, hasFiles, inflict, type Damage } from './damage.js';
import type { Dice } from './dice.js';
import type { Fleet } from './fleet.js';
import { awaitFullStrength } from './strength.js';
import { PATIENCE_MS } from './workload.js';

export interface Scene {
  /** It may be another for each fault. */
  readonly fleet: Fleet;
  readonly topics: readonly string[];
  readonly dice: Dice;
  readonly say: (what: string) => void;
}

/** By kind. Each ends with every process running. */
export type Faults = Record<string, () => Promise<void>>;

export function wrapFaults(faults: Faults, around: (fault: () => Promise<void>) => Promise<void>): Faults {
  return Object.fromEntries(Object.entries(faults).map(([kind, fault]) => [kind, () => around(fault)]));
}

/** From an instant to well over a lease. */
export const OUTAGE_MS_MAX = 6000;

function outagesIn(scene: Scene) {
  const { dice, say } = scene;
  const someTime = () => sleep(dice.between(0, OUTAGE_MS_MAX));
  return {
    someTime,
    kill: async (...victims: ProcessEntry[]) => {
      say(`SIGKILL of ${victims.map(({ name }) => name).join(', ')}`);
      await scene.fleet.killAll(victims);
      await someTime();
      await scene.fleet.startAll(victims);
    },
    freeze: async (victim: ProcessEntry, wait: () => Promise<unknown> = someTime) => {
      say(`SIGSTOP of ${victim.name}`);
      await scene.fleet.whileFrozen(victim, wait);
      say(`SIGCONT of ${victim.name}`);
    },
  };
}

/** For every role but the bookies. */
export function serviceFaults(scene: Scene): Faults {
  const { topics, dice } = scene;
  const { kill, freeze } = outagesIn(scene);
  return {
    'broker killed': async () => kill(await scene.fleet.ownerOf(dice.pick(topics))),
    'broker frozen for a moment': async () =>
      freeze(await scene.fleet.ownerOf(dice.pick(topics)), () => sleep(dice.between(100, 3500))),
    'broker frozen until its topic has moved': async () => {
      const topic = dice.pick(topics);
      const owner = await scene.fleet.ownerOf(topic);
      await freeze(owner, async () => {
        await eventually(async () => {
          assert.notEqual(
            (await scene.fleet.ownerOf(topic, owner)).name,
            owner.name,
            `${topic} stays with a frozen broker`,
          );
        }, PATIENCE_MS);
        // It may wake up in the middle of the takeover.
        await sleep(dice.between(0, 1500));
      });
    },
    'etcd member killed': () => kill(dice.pick(scene.fleet.all('metadata'))),
    'etcd member frozen': () => freeze(dice.pick(scene.fleet.all('metadata'))),
    'all of etcd killed': () => kill(...scene.fleet.all('metadata')),
    'offloader and replicator killed': () => kill(...scene.fleet.all('offloader'), ...scene.fleet.all('replicator')),
  };
}

/** They take turns, so that no fault destroys a copy before the last one's loss has been made good. */
export function bookieFaults(scene: Scene): Faults {
  const { dice, say } = scene;
  const { kill, freeze, someTime } = outagesIn(scene);
  const anyBookie = () => dice.pick(scene.fleet.all('bookie'));
  const destroy = async (harm: (victim: ProcessEntry) => Promise<void>, victim = anyBookie()) => {
    await harm(victim);
    await scene.fleet.start(victim);
    const startMs = performance.now();
    const isVictim = (address: string) => scene.fleet.cluster.processAt(address).name === victim.name;
    await awaitFullStrength(scene.fleet.region, isVictim, 2 * PATIENCE_MS);
    say(`full strength, ${((performance.now() - startMs) / 1000).toFixed(1)} s after ${victim.name} came back`);
  };
  const damageFrom = async (deck: Iterator<Damage, never>, { name, dataDir }: ProcessEntry, state: string) => {
    let damage = deck.next().value;
    while (!hasFiles(dataDir, damage)) damage = deck.next().value;
    say(`${await eventually(() => inflict(dataDir, damage, dice))} in ${name}, which is ${state}`);
  };
  const [whileDown, whileRunning] = [dice.deal(DAMAGES), dice.deal(DAMAGES)];
  return {
    'bookie killed': () => kill(anyBookie()),
    'bookie frozen': () => freeze(anyBookie(), () => someTime().then(someTime)),
    'bookie wiped': () =>
      destroy(async (victim) => {
        say(`SIGKILL and wipe of ${victim.name}`);
        await scene.fleet.kill(victim);
        rmSync(victim.dataDir, { recursive: true });
      }),
    'bookie damaged while down': () =>
      destroy(async (victim) => {
        await scene.fleet.kill(victim);
        await damageFrom(whileDown, victim, 'down');
      }),
    'bookie damaged while running': () =>
      destroy(async (victim) => {
        scene.fleet.excuse(victim);
        await damageFrom(whileRunning, victim, 'running');
        await someTime();
        // Some damage shows only at a start, and must not lie in wait for the next fault.
        await scene.fleet.kill(victim);
      }),
  };
}
