import { pino } from 'pino';
import { openLedgers } from '../../lib/ledger/ledger-client.js';
import type { EtcdStore } from '../../lib/metadata/etcd-store.js';
import { Region, regionRecords } from '../../lib/metadata/region.js';
import type { MetadataStore } from '../../lib/metadata/store.js';
import { counted } from '../../lib/runtime/counted.js';
import type { InternalTls } from '../../lib/runtime/internal-tls.js';
import { takeCensus, type StorageParts } from '../../services/broker/admin/census.js';
import { weaknessOf } from '../bookie/wording.js';
import { isEtcdHealthy } from '../local/etcd.js';
import { openRegionTls } from '../service/region-tls.js';
import { connectToEtcd } from '../service/run-service.js';
import { listedAddress, type Description, type ServiceDescription } from './description.js';
import type { NodeFolder } from './folder.js';

/** As long as a service waits. */
const ETCD_WAIT_SECONDS = 120;
/** The default ack quorum. */
const OTHER_BOOKIES_MIN = 2;
const logger = pino({ enabled: false });

/** Fails if the region cannot be read, which says nothing of whether the node serves. */
export async function listingsIn(store: MetadataStore, description: ServiceDescription): Promise<string[]> {
  // The first service to start creates it.
  if (!(await regionRecords(store, description.region).get(''))) return [];
  const region = await Region.open(store, description.region);
  const rows = await region.nodes(description.role).list();
  return rows.filter(({ value }) => value.address === listedAddress(description)).map(({ value }) => value.incarnation);
}

/** The region as one node sees it, by the services' certificate. So it needs no broker, and no token. */
export class RegionView {
  readonly #closing = new AbortController();
  #connection: { store: EtcdStore; tls: InternalTls | undefined } | undefined;
  #storage: StorageParts | undefined;

  private constructor(
    private readonly folder: NodeFolder,
    readonly description: Description,
  ) {}

  static async during(
    folder: NodeFolder,
    description: Description,
    work: (view: RegionView) => Promise<void>,
  ): Promise<void> {
    const view = new RegionView(folder, description);
    try {
      await work(view);
    } finally {
      view.#storage?.ledgers.stop();
      view.#closing.abort();
      await view.#connection?.store.close();
    }
  }

  async store(etcdWaitSeconds = ETCD_WAIT_SECONDS): Promise<EtcdStore> {
    if (this.#connection) return this.#connection.store;
    const { cert, key, ca } = this.folder.certificate('service');
    const etcd = this.description.etcd.map(({ clientUrl }) => clientUrl);
    const settings = { etcd, etcdWaitSeconds, internalTlsCert: cert, internalTlsKey: key, internalTlsCa: ca };
    const { tls, etcdTls } = await openRegionTls(settings, this.description.region, logger, this.#closing.signal);
    this.#connection = { store: await connectToEtcd(settings, logger, etcdTls), tls };
    return this.#connection.store;
  }

  async storage(): Promise<StorageParts> {
    if (this.#storage) return this.#storage;
    const region = await Region.openExisting(await this.store(), this.description.region);
    // It writes no ledger, so the quorums do not matter.
    const ledgers = await openLedgers({ region, logger, tls: this.#connection?.tls, writeQuorum: 1, ackQuorum: 1 });
    return (this.#storage = { region, ledgers });
  }

  /** One for each process at the node's address that is listed. A service lists itself once it serves. */
  async listings(description: ServiceDescription): Promise<string[]> {
    return listingsIn(await this.store(), description);
  }

  /** Undefined if the node serves. `stale` are the listings of its earlier processes. Fails if a service's etcd does. */
  async ailment(description: Description, stale: readonly string[] = []): Promise<string | undefined> {
    if (description.role === 'etcd') {
      const isWell = await this.#isMemberHealthy(`https://${description.address}:${description.ports.client}`);
      return isWell ? undefined : 'it does not answer, or has no quorum';
    }
    const listings = await this.listings(description);
    return listings.some((listing) => !stale.includes(listing)) ? undefined : 'it is not listed in etcd';
  }

  /** Undefined if the region can do without the node for a moment. It may run at another address than it is to. */
  async whyNeeded(description: Description): Promise<string | undefined> {
    for (const { name, clientUrl } of description.etcd) {
      if (!(await this.#isMemberHealthy(clientUrl))) return `${name} is not healthy`;
    }
    if (description.role !== 'bookie') return undefined;
    const { bookies, belowFullStrength, weak } = await takeCensus(await this.storage());
    if (belowFullStrength > 0) {
      const example = weak[0] ? `, such as ${weaknessOf(weak[0])}` : '';
      return `${counted(belowFullStrength, 'ledger is', 'ledgers are')} below full strength${example}`;
    }
    const others = bookies.filter(({ state, address }) => state !== 'down' && address !== listedAddress(description));
    return others.length < OTHER_BOOKIES_MIN
      ? `only ${counted(others.length, 'other bookie')} can be reached`
      : undefined;
  }

  #isMemberHealthy(clientUrl: string): Promise<boolean> {
    return isEtcdHealthy(clientUrl, this.folder.certificate('service'));
  }
}
