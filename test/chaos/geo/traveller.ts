import { Client, type MessageId } from '../../../client/index.js';
import type { Whereabouts } from '../whereabouts.js';
import type { Place, World } from './world.js';

const FAILOVER = { afterMs: 1000, backAfterMs: 1500 };

/** A client that is at home in one region, and fails over to the others and back by itself. */
export class Traveller implements Whereabouts {
  readonly client: Client;
  moves = 0;

  constructor(
    private readonly world: World,
    readonly home: Place,
  ) {
    const index = world.places.indexOf(home);
    // The first is still connected, with sends and acks under way, when a frozen broker wakes up.
    const patience = index === 0 ? {} : { keepAliveMs: 2000, connectTimeoutMs: 3000 };
    this.client = new Client({
      serviceUrl: [...world.places.slice(index), ...world.places.slice(0, index)].map(({ serviceUrl }) => serviceUrl),
      failover: { ...FAILOVER, onMove: () => this.moves++ },
      ...patience,
    });
  }

  get stay(): number {
    return this.world.places.reduce((sum, { site }) => sum + site, this.moves);
  }

  siteOf({ provenance }: MessageId): number {
    return this.world.place(provenance?.region).site;
  }

  isIn({ serviceUrl }: Place): boolean {
    return this.client.serviceUrl === serviceUrl;
  }
}
