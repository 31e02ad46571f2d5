import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { pino } from 'pino';
import { blockAround, blockLastEntry } from '../../lib/ledger/block.js';
import { openLedgers } from '../../lib/ledger/ledger-client.js';
import type { LedgerError, Ledgers, NewLedger } from '../../lib/ledger/ledgers.js';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import type { RunningService } from '../../lib/runtime/service.js';
import { startBookie } from '../../services/bookie/bookie.js';
import { bookieConfigSchema, type BookieConfig } from '../../services/bookie/config.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';

type Settings = Partial<BookieConfig> & { dataDir: string };

/** Gives each test of the suite a region of its own, with the bookies and ledger clients that it starts. */
export function useRealBookies() {
  const world = {} as { store: EmbeddedStore; region: Region; warnings: string[] };
  const logger = pino({ level: 'warn' }, { write: (line) => world.warnings.push(line) });
  const clients: Ledgers[] = [];
  const bookies = new Map<string, { settings: Settings; service: RunningService | undefined }>();

  beforeEach(async () => {
    world.store = await EmbeddedStore.open(temporaryFolder());
    world.region = await Region.open(world.store, 'east');
    world.warnings = [];
    bookies.clear();
  });

  afterEach(async () => {
    for (const client of clients.splice(0)) client.stop();
    await Promise.all([...bookies.keys()].map(stop));
    await world.store.close();
  });

  /** Resolves to the bookie's id. Each start takes a new port. */
  async function start(given: Partial<Settings> = {}) {
    const settings = { dataDir: temporaryFolder(), ...given };
    const crash = (cause: Error) => assert.fail(cause);
    const service = await startBookie(bookieConfigSchema.parse({ port: 0, ...settings }), {
      region: world.region,
      logger,
      crash,
    });
    bookies.set(service.id, { settings, service });
    return service.id;
  }

  async function stop(id: string) {
    const bookie = bookies.get(id) ?? assert.fail();
    await bookie.service?.stop();
    bookie.service = undefined;
  }

  const restart = (id: string) => start(bookies.get(id)?.settings);

  async function connect() {
    const client = await openLedgers({ region: world.region, logger, writeQuorum: 3, ackQuorum: 2 });
    clients.push(client);
    return client;
  }

  async function create(client: Ledgers, overrides: Partial<NewLedger> = {}) {
    const heard = { confirmed: [] as Buffer[], failure: undefined as LedgerError | undefined };
    const writer = await client.create({
      after: 0,
      reference: () => ({ referrer: 'topic' }),
      listener: { confirmed: (block) => heard.confirmed.push(block), failed: (error) => (heard.failure = error) },
      signal: new AbortController().signal,
      ...overrides,
    });
    /** Appends blocks of two entries each, and waits until they are confirmed. */
    const write = async (count: number, bodyBytes = 400) => {
      const total = heard.confirmed.length + count;
      for (let index = 0; index < count; index++) writer.append(blockAround(randomBytes(bodyBytes)), 2);
      await eventually(() => {
        assert.equal(heard.confirmed.length, total);
      });
    };
    const record = async () => (await world.region.ledgers.get(stampName(writer.ledgerId)))?.value ?? assert.fail();
    return { writer, ledgerId: writer.ledgerId, heard, write, record };
  }

  async function assertReadable(client: Ledgers, { ledgerId, heard }: Awaited<ReturnType<typeof create>>) {
    const lastEntry = 2 * heard.confirmed.length - 1;
    const blocks: Buffer[] = [];
    for (let firstEntry = 0; firstEntry <= lastEntry; firstEntry = blockLastEntry(blocks.at(-1) ?? assert.fail()) + 1) {
      blocks.push(...(await client.read(ledgerId, { firstEntry, lastEntry, bytesMax: 1 << 20 })));
    }
    assert(Buffer.concat(blocks).equals(Buffer.concat(heard.confirmed)));
  }

  return { world, bookies, start, stop, restart, connect, create, assertReadable };
}
