import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { pino } from 'pino';
import { blockAround, blockLastEntry } from '../../lib/ledger/block.js';
import { lastFragment } from '../../lib/ledger/fragments.js';
import { openLedgers } from '../../lib/ledger/ledger-client.js';
import type { LedgerError, Ledgers, NewLedger } from '../../lib/ledger/ledgers.js';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import type { RunningService } from '../../lib/runtime/service.js';
import { startBookie } from '../../services/bookie/bookie.js';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';

const logger = pino({ level: 'silent' });

describe('the ledger client, with real bookies', () => {
  let store: EmbeddedStore;
  let region: Region;
  let clients: Ledgers[];
  let bookies: Map<string, { dataDir: string; service: RunningService | undefined }>;

  beforeEach(async () => {
    store = await EmbeddedStore.open(temporaryFolder());
    region = await Region.open(store, 'east');
    clients = [];
    bookies = new Map();
  });

  afterEach(async () => {
    for (const client of clients) client.stop();
    await Promise.all([...bookies.keys()].map(stop));
    await store.close();
  });

  /** Resolves to the bookie's id. Each start takes a new port. */
  async function start(dataDir = temporaryFolder()) {
    const crash = (cause: Error) => assert.fail(cause);
    const service = await startBookie(bookieConfigSchema.parse({ port: 0, dataDir }), { region, logger, crash });
    bookies.set(service.id, { dataDir, service });
    return service.id;
  }

  async function stop(id: string) {
    const bookie = bookies.get(id) ?? assert.fail();
    await bookie.service?.stop();
    bookie.service = undefined;
  }

  const restart = (id: string) => start(bookies.get(id)?.dataDir);

  async function connect() {
    const client = await openLedgers({ region, logger, writeQuorum: 3, ackQuorum: 2 });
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
    const record = async () => (await region.ledgers.get(stampName(writer.ledgerId)))?.value ?? assert.fail();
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

  it('reads back small and large blocks, from the open ledger and from the closed one', async () => {
    await Promise.all([start(), start(), start()]);
    const client = await connect();
    const ledger = await create(client);
    await ledger.write(500);
    await ledger.write(3, 5 << 20);
    await assertReadable(client, ledger);
    const sizeBytes = Buffer.concat(ledger.heard.confirmed).length;
    assert.deepEqual(await ledger.writer.close(), { lastEntry: 1005, sizeBytes });
    await assertReadable(await connect(), ledger);
  });

  it('replaces a bookie that stops, and reads across the fragments', async () => {
    await Promise.all([start(), start(), start(), start()]);
    const client = await connect();
    const ledger = await create(client);
    await ledger.write(10);
    const [lost = ''] = lastFragment(await ledger.record()).ensemble;
    await stop(lost);
    // The other two may confirm a write before the loss is noticed, and an idle writer changes nothing.
    await eventually(async () => {
      await ledger.write(10);
      const { ensemble } = lastFragment(await ledger.record());
      assert.deepEqual(ensemble.toSorted(), [...bookies.keys()].filter((id) => id !== lost).sort());
    });
    await ledger.writer.close();
    await assertReadable(await connect(), ledger);
  });

  it('writes with two of three, finds the third at its new address, and reads around its hole', async () => {
    const [a, b, c] = await Promise.all([start(), start(), start()]);
    const client = await connect();
    const ledger = await create(client);
    await ledger.write(5);
    await stop(c);
    await ledger.write(5);
    await restart(c);
    await stop(a);
    await ledger.write(5);
    await assertReadable(client, ledger);
    await restart(a);
    await stop(b);
    await assertReadable(client, ledger);
  });

  it('opens on two bookies, records that, and takes in a third', async () => {
    await Promise.all([start(), start()]);
    const ledger = await create(await connect());
    await ledger.write(1);
    await start();
    await ledger.write(1);
    await ledger.writer.close();
    const { writeQuorum, fragments } = await ledger.record();
    const shape = fragments.map(({ firstEntry, ensemble }) => `${ensemble.length} from ${firstEntry}`);
    assert.deepEqual([writeQuorum, shape], [3, ['2 from 0', '3 from 2']]);
  });

  it('refuses to create a ledger on one bookie, with the numbers', async () => {
    await start();
    await assert.rejects(create(await connect()), { code: 'tooFewBookies', message: /needs 2.* 1 working \(1 listed/ });
  });

  it("counts no ack from a bookie at another's address, and survives an address that is none", async () => {
    const id = await start();
    await region.register('bookie', 'predecessor', { address: bookies.get(id)?.service?.address ?? assert.fail() });
    await region.register('bookie', 'misspelt', { address: 'no host:port' });
    const warnings: string[] = [];
    const client = await openLedgers({
      region,
      logger: pino({ level: 'warn' }, { write: (line) => warnings.push(line) }),
      writeQuorum: 3,
      ackQuorum: 2,
    });
    clients.push(client);
    await eventually(() => {
      assert.match(warnings.join(), new RegExp(`"predecessor".*status 9: this is bookie ${id}`));
      assert.match(warnings.join(), /"misspelt".*Invalid URL/);
    });
    await assert.rejects(create(client), { code: 'tooFewBookies', message: /1 working \(3 listed/ });
  });

  it('commits a ledger together with its reference, or neither', async () => {
    await Promise.all([start(), start()]);
    const client = await connect();
    const reference = (ledgerId: number) => ({
      referrer: 'topic',
      guards: [{ key: 'topic', revision: 0 }],
      puts: [{ key: 'topic', value: Buffer.from(String(ledgerId)) }],
    });
    const { ledgerId } = await create(client, { reference });
    await assert.rejects(create(client, { reference }), { code: 'fenced' });
    assert.equal((await store.get('topic'))?.value.toString(), String(ledgerId));
    assert.deepEqual(
      (await region.ledgers.list()).map(({ name }) => name),
      [stampName(ledgerId)],
    );
  });

  it('outwaits an outage of the metadata store when it creates, until it is called off', async () => {
    await Promise.all([start(), start()]);
    const client = await connect();
    const transact = store.transact.bind(store);
    let attempts = 0;
    store.transact = () => Promise.reject(new MetadataUnavailableError(`outage at attempt ${++attempts}`));
    const callOff = new AbortController();
    const [patient, calledOff] = [create(client), create(client, { signal: callOff.signal })];
    await eventually(() => {
      assert(attempts > 1);
    });
    callOff.abort();
    await assert.rejects(calledOff, { code: 'stopped' });
    store.transact = transact;
    assert.equal((await (await patient).record()).state, 'open');
  });

  it('takes over many ledgers with a bookie down, and fences their writer', async () => {
    const [lost] = await Promise.all([start(), start(), start()]);
    const [owner, successor] = [await connect(), await connect()];
    const ledgers = await Promise.all(Array.from({ length: 300 }, () => create(owner)));
    await Promise.all(ledgers.map((ledger) => ledger.write(3)));
    await stop(lost);
    const ends = await Promise.all(ledgers.map(({ ledgerId }) => successor.recover(ledgerId)));
    for (const end of ends) assert.deepEqual(end, { lastEntry: 5, sizeBytes: 3 * 440 });
    for (const { writer } of ledgers) writer.append(blockAround(Buffer.from('late')), 1);
    await eventually(() => {
      for (const { heard } of ledgers) assert.deepEqual([heard.failure?.code, heard.confirmed.length], ['fenced', 3]);
    });
    await assertReadable(successor, ledgers[0] ?? assert.fail());
  });

  it('tells an unreadable ledger from one that has moved and one that is deleted', async () => {
    const [a, b] = await Promise.all([start(), start()]);
    const client = await connect();
    const ledger = await create(client);
    await ledger.write(1);
    await ledger.writer.close();
    const range = { firstEntry: 0, lastEntry: 1, bytesMax: 1000 };
    await assert.rejects(client.read(ledger.ledgerId, { ...range, firstEntry: 2, lastEntry: 2 }), /it ends at 1/);

    const name = stampName(ledger.ledgerId);
    const record = await ledger.record();
    const placeOn = (ensemble: string[]) =>
      store.transact({ puts: [region.ledgers.put(name, { ...record, fragments: [{ firstEntry: 0, ensemble }] })] });
    await placeOn(['wiped-1', 'wiped-2']);
    const reader = await connect();
    await assert.rejects(reader.read(ledger.ledgerId, range), { code: 'unreadable' });
    await placeOn([a, b]);
    await assertReadable(reader, ledger);

    await Promise.all([stop(a), stop(b)]);
    await store.transact({ deletes: [region.ledgers.key(name)] });
    await assert.rejects(reader.read(ledger.ledgerId, range), { code: 'deleted' });
    await assert.rejects(reader.recover(ledger.ledgerId), { code: 'deleted' });
  });

  it('ends whatever is under way when it stops', async () => {
    const [a] = await Promise.all([start(), start()]);
    const client = await connect();
    const ledger = await create(client);
    await stop(a);
    ledger.writer.append(blockAround(Buffer.from('x')), 1);
    const range = { firstEntry: 0, lastEntry: 0, bytesMax: 1000 };
    const { ledgerId } = ledger;
    const pending = [ledger.writer.close(), client.recover(ledgerId), client.read(ledgerId, range), create(client)];
    client.stop();
    await Promise.all(pending.map((promise) => assert.rejects(promise, { code: 'stopped' })));
    assert.equal(ledger.heard.failure, undefined);
  });
});
