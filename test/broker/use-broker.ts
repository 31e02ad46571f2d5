import type { Client } from '../../client/index.js';
import { TestRegion, type TestBroker } from '../support/test-region.js';

export interface BrokerSetUp {
  readonly east: TestRegion;
  readonly broker: TestBroker;
  readonly client: Client;
  readonly topic: string;
}

/** Call inside `describe`: one broker and client for the suite, handed over before each test with a new topic name. */
export function useBroker(take: (setUp: BrokerSetUp) => unknown): void {
  let east: TestRegion;
  let broker: TestBroker;
  let client: Client;
  let topics = 0;

  before(async () => {
    east = await TestRegion.start();
    broker = await east.startBroker();
    client = east.client(broker);
  });
  beforeEach(() => take({ east, broker, client, topic: `public/default/topic-${topics++}` }));
  after(() => east.stop());
}
