import assert from 'node:assert/strict';
import type { NamespaceSettings } from '../../../lib/metadata/settings.js';
import type { World } from '../world/world.js';
import { Link } from './link.js';
import { GeoRegion } from './region.js';

export const REGIONS = ['east', 'west', 'north'];
export const NAMESPACE = 'public/global';

/** The three regions, the links between them, and the settings of the namespace that they share. */
export class Globe {
  readonly isZeroLoss: boolean;
  /** With it, what is sent to the first region is kept from the second. */
  readonly unrouted: readonly [from: string, to: string] | undefined;
  readonly links: Link[];
  readonly #regions = new Map<string, GeoRegion>();

  constructor(readonly world: World) {
    const { random } = world;
    this.isZeroLoss = random.chance(0.35);
    this.unrouted = !this.isZeroLoss && random.chance(0.15) ? ['east', 'north'] : undefined;
    this.links = REGIONS.flatMap((from) => this.peersOf(from).map((to) => new Link(world, from, to)));
    world.trace(JSON.stringify(this.settings));
    for (const name of REGIONS) this.build(name);
  }

  get settings(): Partial<NamespaceSettings> {
    const [from, to] = this.unrouted ?? [];
    const route = from && { [`route ${from}`]: this.peersOf(from).filter((name) => name !== to) };
    return { replicationClusters: REGIONS, ...(this.isZeroLoss && { isZeroLoss: true }), ...route };
  }

  get living(): GeoRegion[] {
    return [...this.#regions.values()].filter(({ isDestroyed }) => !isDestroyed);
  }

  peersOf(name: string): string[] {
    return REGIONS.filter((other) => other !== name);
  }

  /** Its latest life. */
  region(name: string): GeoRegion {
    return this.#regions.get(name) ?? assert.fail(`there is no region ${name}`);
  }

  link(from: string, to: string): Link {
    return (
      this.links.find((link) => link.from === from && link.to === to) ?? assert.fail(`${from} has no link to ${to}`)
    );
  }

  build(name: string): void {
    this.#regions.set(name, new GeoRegion(this, name));
  }
}
