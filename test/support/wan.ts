import assert from 'node:assert/strict';
import { readLayout } from '../../cli/local/layout.js';
import { LocalCluster, type LocalClusterOptions } from './local-cluster.js';
import { Gate } from './gate.js';

function replicatorsOf({ dir }: LocalCluster, region: string): string[] {
  return Object.entries(readLayout(dir)?.ports ?? {})
    .filter(([key]) => key.startsWith(`${region}/replicator-`))
    .map(([, port]) => `127.0.0.1:${port}`);
}

/** A local cluster whose regions reach each other through proxies in this process, one for each direction. */
export class Wan {
  readonly #links: { from: string; to: string; link: Gate }[] = [];

  private constructor(readonly cluster: LocalCluster) {}

  /** The proxies stay in place when a replicator is restarted, and through a later `cluster.up()`. */
  static async up(
    options: LocalClusterOptions & { readonly regions: string[] },
    cluster = new LocalCluster(),
  ): Promise<Wan> {
    const wan = new Wan(cluster);
    try {
      for (const from of options.regions) {
        for (const to of options.regions.filter((name) => name !== from)) {
          wan.#links.push({ from, to, link: await Gate.open(() => replicatorsOf(wan.cluster, to)) });
        }
      }
      await wan.cluster.up({
        ...options,
        via: wan.#links.map(({ from, to, link }) => `${from}/${to}=${link.address}`),
      });
      return wan;
    } catch (error) {
      for (const link of wan.links()) link.close();
      throw error;
    }
  }

  /** It carries the entries, cursors and settings of `from` to `to`, and the replies to them. */
  link(from: string, to: string): Gate {
    const found = this.#links.find((one) => one.from === from && one.to === to);
    return found?.link ?? assert.fail(`there is no link from ${from} to ${to}`);
  }

  /** Those to and from a region, or all. */
  links(region?: string): Gate[] {
    return this.#links.filter(({ from, to }) => !region || from === region || to === region).map(({ link }) => link);
  }

  heal(): void {
    for (const link of this.links()) link.heal();
  }

  /** Stops the cluster too. */
  async down(): Promise<void> {
    for (const link of this.links()) link.close();
    await this.cluster.down();
  }
}
