import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ProcessEntry } from '../../cli/local/cluster-file.js';
import { eventually } from '../support/eventually.js';
import { DAMAGES, hasFiles, inflict, type Damage } from './damage.js';
import type { Dice } from './dice.js';
import type { Fleet } from './fleet.js';
import { awaitFullStrength } from './strength.js';
import { PATIENCE_MS, TOPICS } from './workload.js';

export interface Scene {
  readonly fleet: Fleet;
  readonly dice: Dice;
  readonly say: (what: string) => void;
}

/** By kind. Each ends with every process running. */
export type Faults = Record<string, () => Promise<void>>;

/** From an instant to well over a lease. */
const OUTAGE_MS_MAX = 6000;

function outagesIn({ fleet, dice, say }: Scene) {
  const someTime = () => sleep(dice.between(0, OUTAGE_MS_MAX));
  return {
    someTime,
    kill: async (...victims: ProcessEntry[]) => {
      say(`SIGKILL of ${victims.map(({ name }) => name).join(', ')}`);
      await Promise.all(victims.map((victim) => fleet.kill(victim)));
      await someTime();
      await Promise.all(victims.map((victim) => fleet.start(victim)));
    },
    freeze: async (victim: ProcessEntry, wait: () => Promise<unknown> = someTime) => {
      say(`SIGSTOP of ${victim.name}`);
      await fleet.whileFrozen(victim, wait);
      say(`SIGCONT of ${victim.name}`);
    },
  };
}

/** For every role but the bookies. */
export function serviceFaults(scene: Scene): Faults {
  const { fleet, dice } = scene;
  const { kill, freeze } = outagesIn(scene);
  return {
    'broker killed': async () => kill(await fleet.ownerOf(dice.pick(TOPICS))),
    'broker frozen for a moment': async () =>
      freeze(await fleet.ownerOf(dice.pick(TOPICS)), () => sleep(dice.between(100, 3500))),
    'broker frozen until its topic has moved': async () => {
      const topic = dice.pick(TOPICS);
      const owner = await fleet.ownerOf(topic);
      await freeze(owner, async () => {
        await eventually(async () => {
          assert.notEqual((await fleet.ownerOf(topic)).name, owner.name, `${topic} stays with a frozen broker`);
        }, PATIENCE_MS);
        // It may wake up in the middle of the takeover.
        await sleep(dice.between(0, 1500));
      });
    },
    'etcd member killed': () => kill(dice.pick(fleet.all('metadata'))),
    'etcd member frozen': () => freeze(dice.pick(fleet.all('metadata'))),
    'all of etcd killed': () => kill(...fleet.all('metadata')),
    'offloader and replicator killed': () => kill(...fleet.all('offloader'), ...fleet.all('replicator')),
  };
}

/** They take turns, so that no fault destroys a copy before the last one's loss has been made good. */
export function bookieFaults(scene: Scene): Faults {
  const { fleet, dice, say } = scene;
  const { kill, freeze, someTime } = outagesIn(scene);
  const anyBookie = () => dice.pick(fleet.all('bookie'));
  const destroy = async (harm: (victim: ProcessEntry) => Promise<void>, victim = anyBookie()) => {
    await harm(victim);
    await fleet.start(victim);
    const startMs = performance.now();
    const isVictim = (address: string) => fleet.cluster.processAt(address).name === victim.name;
    await awaitFullStrength(fleet.region, isVictim, 2 * PATIENCE_MS);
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
        await fleet.kill(victim);
        rmSync(victim.dataDir, { recursive: true });
      }),
    'bookie damaged while down': () =>
      destroy(async (victim) => {
        await fleet.kill(victim);
        await damageFrom(whileDown, victim, 'down');
      }),
    'bookie damaged while running': () =>
      destroy(async (victim) => {
        fleet.excuse(victim);
        await damageFrom(whileRunning, victim, 'running');
        await someTime();
        // Some damage shows only at a start, and must not lie in wait for the next fault.
        await fleet.kill(victim);
      }),
  };
}
