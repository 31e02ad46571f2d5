import type { Logger } from 'pino';
import { DEFAULT_GROUP, folderOf, lifeOf, type Roster } from '../metadata/roster.js';
import { BookieLink, type LinkContext } from './bookie-link.js';
import type { Clock } from './clock.js';
import { LedgerError } from './ledgers.js';
import type { Network } from './network.js';
import { chooseSites, inGroups, tierOf, type Placement, type Site } from './placement.js';

/** The bookies that this client knows, and the choice among them. */
export class BookiePool {
  readonly #links = new Map<string, BookieLink>();
  /** The latest life of each data folder. */
  readonly #sites = new Map<string, Site>();
  readonly #linkContext: LinkContext;
  #epoch = 0;

  constructor(
    clock: Clock,
    network: Network,
    logger: Logger,
    private readonly random: () => number,
    onChange: () => void = () => undefined,
  ) {
    this.#linkContext = {
      clock,
      network,
      logger,
      changed: (): void => {
        this.#epoch += 1;
        onChange();
      },
      forgotten: (link): void => {
        this.#links.delete(link.bookie);
      },
    };
  }

  /** Changes whenever a bookie comes or goes, so that one comparison tells a writer that its ensemble stands. */
  get epoch(): number {
    return this.#epoch;
  }

  get listedCount(): number {
    return [...this.#links.values()].filter((link) => link.isListed).length;
  }

  follow(roster: Roster, signal: AbortSignal): void {
    const describe = (folder: string): void => {
      const entry = roster.get(folder);
      if (!entry) return;
      this.describe(entry);
      if (entry.isReadOnly) this.link(entry.id)?.noteReadOnly(true);
    };
    const stopListening = roster.nodes.onChange((name, row) => {
      if (row) this.list(name, row.value);
      else this.unlist(name);
    });
    signal.addEventListener('abort', stopListening);
    roster.onChange(describe, signal);
    for (const { name, value } of roster.nodes.rows()) this.list(name, value);
    for (const { name } of roster.records.rows()) describe(name);
  }

  list(bookie: string, { address, zone }: { readonly address: string; readonly zone: string }): void {
    const known = this.#sites.get(folderOf(bookie));
    // Its record may arrive a moment later.
    this.describe({ rack: '', group: DEFAULT_GROUP, freeBytes: 0, isDraining: false, ...known, id: bookie, zone });
    const link = this.#links.get(bookie);
    if (link) link.listed(address);
    else this.#links.set(bookie, new BookieLink(bookie, address, this.#linkContext));
    this.#linkContext.changed();
  }

  unlist(bookie: string): void {
    this.link(bookie)?.unlisted();
  }

  describe(site: Site): void {
    const known = this.#sites.get(folderOf(site.id));
    if (known && lifeOf(known.id) > lifeOf(site.id)) return;
    this.#sites.set(folderOf(site.id), site);
    if (known?.id !== site.id || known.isDraining !== site.isDraining || known.group !== site.group) {
      this.#linkContext.changed();
    }
  }

  /** Undefined if no address is known. */
  link(bookie: string): BookieLink | undefined {
    return this.#links.get(bookie);
  }

  /** Where to ask for what the bookie held: there, or at a later life of its folder. */
  source(bookie: string): BookieLink | undefined {
    return this.link(this.#sites.get(folderOf(bookie))?.id ?? bookie);
  }

  /** Whether ledgers should move off it, whether or not they are being written. */
  isLeaving(bookie: string): boolean {
    const site = this.#sites.get(folderOf(bookie));
    return site?.id !== bookie || site.isDraining || (this.link(bookie)?.isGone ?? true);
  }

  /** Listed, working bookies that bring `kept` up to the write quorum, or as near to it as there are. */
  choose(placement: Placement, kept: readonly string[] = [], shunned: readonly string[] = []): string[] {
    const isReadOnly = ({ id }: Site): boolean => this.link(id)?.isReadOnly ?? false;
    return chooseSites({
      placement,
      all: [...this.#sites.values()],
      candidates: this.#workingSites().filter(
        (site) =>
          !kept.includes(site.id) && !shunned.includes(site.id) && (placement.mayUseReserve || !isReadOnly(site)),
      ),
      kept: kept.flatMap((bookie) => this.#sites.get(folderOf(bookie)) ?? []),
      count: placement.writeQuorum - kept.length,
      handicap: (site) => 2 * Number(isReadOnly(site)) + Number(this.link(site.id)?.isSuspect),
      draw: this.random,
    }).map(({ id }) => id);
  }

  /** Undefined unless it is for lack of room that too few bookies could take the ledger. */
  whyFull(placement: Placement): LedgerError | undefined {
    const { ackQuorum, mayUseReserve } = placement;
    const tier = tierOf(placement, [...this.#sites.values()]);
    const working = this.#workingSites().filter((site) => !site.isDraining && tier(site) !== undefined);
    const writable = working.filter(({ id }) => !this.link(id)?.isReadOnly).length;
    if (mayUseReserve || writable >= ackQuorum || working.length < ackQuorum) return undefined;
    return new LedgerError(
      'full',
      `too few bookies are writable: a send needs ${ackQuorum}, and the disks of ${working.length - writable} of the ` +
        `${working.length}${inGroups(placement)} are full; delete or offload topics, or add bookies`,
    );
  }

  close(): void {
    for (const link of this.#links.values()) link.close();
    this.#links.clear();
  }

  #workingSites(): Site[] {
    return [...this.#sites.values()].filter(({ id }) => {
      const link = this.link(id);
      return link?.isListed && link.isWorking;
    });
  }
}
