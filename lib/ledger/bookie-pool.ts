import type { Logger } from 'pino';
import { BookieLink, type LinkContext } from './bookie-link.js';
import type { Clock } from './clock.js';
import type { Network } from './network.js';

interface Known {
  readonly link: BookieLink;
  zone: string;
  /** Rises with every choice. It starts at random, so that clients do not all begin with the same bookies. */
  lastChosen: number;
}

/** The bookies that this client knows, and the choice among them. */
export class BookiePool {
  readonly #known = new Map<string, Known>();
  readonly #linkContext: LinkContext;
  #epoch = 0;
  #choices = 0;

  constructor(
    clock: Clock,
    network: Network,
    logger: Logger,
    private readonly random: () => number,
  ) {
    this.#linkContext = {
      clock,
      network,
      logger,
      changed: (): void => {
        this.#epoch += 1;
      },
      forgotten: (link): void => {
        this.#known.delete(link.bookie);
      },
    };
  }

  /** Changes whenever a bookie comes or goes, so that one comparison tells a writer that its ensemble stands. */
  get epoch(): number {
    return this.#epoch;
  }

  get listedCount(): number {
    return [...this.#known.values()].filter(({ link }) => link.isListed).length;
  }

  list(bookie: string, { address, zone }: { readonly address: string; readonly zone: string }): void {
    this.#epoch += 1;
    const known = this.#known.get(bookie);
    if (known) {
      known.zone = zone;
      known.link.listed(address);
    } else {
      const link = new BookieLink(bookie, address, this.#linkContext);
      this.#known.set(bookie, { link, zone, lastChosen: this.random() });
    }
  }

  unlist(bookie: string): void {
    this.link(bookie)?.unlisted();
  }

  /** Undefined if no address is known. */
  link(bookie: string): BookieLink | undefined {
    return this.#known.get(bookie)?.link;
  }

  /**
   * Up to `count` listed, working bookies to join `kept`. It prefers those that have not just failed, then the zones
   * with the fewest copies, then those chosen longest ago.
   */
  choose(count: number, kept: readonly string[] = [], shunned: readonly string[] = []): string[] {
    const zones = kept.map((bookie) => this.#known.get(bookie)?.zone);
    const copiesIn = (zone: string): number => zones.filter((taken) => taken === zone).length;
    const byPreference = (one: Known, other: Known): number =>
      Number(one.link.isSuspect) - Number(other.link.isSuspect) ||
      copiesIn(one.zone) - copiesIn(other.zone) ||
      one.lastChosen - other.lastChosen;
    const candidates = [...this.#known.values()].filter(
      ({ link }) => link.isListed && link.isWorking && !kept.includes(link.bookie) && !shunned.includes(link.bookie),
    );
    const chosen: string[] = [];
    while (chosen.length < count) {
      const best = candidates.sort(byPreference).shift();
      if (!best) break;
      best.lastChosen = ++this.#choices;
      zones.push(best.zone);
      chosen.push(best.link.bookie);
    }
    return chosen;
  }

  close(): void {
    for (const { link } of this.#known.values()) link.close();
    this.#known.clear();
  }
}
