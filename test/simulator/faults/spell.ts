import assert from 'node:assert/strict';
import type { Random } from '../world/random.js';
import type { World } from '../world/world.js';

/** A time of faults under load. */
export class Spell<Load extends { burst(spreadMs: number): void }> {
  readonly random: Random;
  /** When the last fault will have ended. */
  calmAtMs = 0;

  constructor(
    readonly world: World,
    readonly workload: Load,
  ) {
    this.random = world.random;
  }

  /** Draws how long a fault lasts, and traces it. */
  lasting(what: string, leastMs = 20, mostMs = 12_000): number {
    const durationMs = this.random.scaled(leastMs, mostMs);
    this.calmAtMs = Math.max(this.calmAtMs, this.world.kernel.nowMs + durationMs);
    this.world.trace(`FAULT ${what}, for ${durationMs} ms`);
    return durationMs;
  }

  /** Like `lasting`, but gives the time at which it ends. */
  until(what: string, leastMs?: number, mostMs?: number): number {
    return this.world.kernel.nowMs + this.lasting(what, leastMs, mostMs);
  }

  /** Resolves while some new sends are on their way to the disks. */
  async amidSends(): Promise<void> {
    this.workload.burst(4);
    await this.world.kernel.sleep(this.random.between(1, 10));
  }
}

/** Those of the faults that are named, or all of them. */
export function choose<Fault extends { readonly name: string }>(faults: Fault[], names?: readonly string[]): Fault[] {
  return (
    names?.map((name) => faults.find((fault) => fault.name === name) ?? assert.fail(`no fault is ${name}`)) ?? faults
  );
}
