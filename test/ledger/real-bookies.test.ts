import assert from 'node:assert/strict';
import { blockAround } from '../../lib/ledger/block.js';
import { lastFragment } from '../../lib/ledger/fragments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { MetadataUnavailableError } from '../../lib/metadata/store.js';
import { eventually } from '../support/eventually.js';
import { useRealBookies } from './real-bookies.js';

describe('the ledger client, with real bookies', () => {
  const { world, bookies, start, stop, restart, connect, create, assertReadable } = useRealBookies();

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
    // The other two may confirm a write before the loss is noticed.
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
    const opened = await ledger.record();
    assert.deepEqual([opened.writeQuorum, lastFragment(opened).ensemble.length], [3, 2]);
    await start();
    await ledger.write(1);
    await ledger.writer.close();
    await eventually(async () => {
      const { fragments } = await ledger.record();
      const shape = fragments.map(({ firstEntry, ensemble }) => `${ensemble.length} from ${firstEntry}`);
      assert.deepEqual(shape, ['3 from 0', '3 from 2']);
    });
  });

  it('refuses to create a ledger on one bookie, with the numbers', async () => {
    await start();
    await assert.rejects(create(await connect()), { code: 'tooFewBookies', message: /needs 2.* 1 working \(1 listed/ });
  });

  it("counts no ack from a bookie at another's address, and survives an address that is none", async () => {
    const id = await start();
    await world.region.register('bookie', 'predecessor', {
      address: bookies.get(id)?.service?.address ?? assert.fail(),
    });
    await world.region.register('bookie', 'misspelt', { address: 'no host:port' });
    const client = await connect();
    await eventually(() => {
      assert.match(world.warnings.join(), new RegExp(`"predecessor".*a bookie has failed: this is bookie ${id}`));
      assert.match(world.warnings.join(), /"misspelt".*no host:port is not a host and a port/);
      // The bookie has a client too, which may be the one that has warned.
      for (const name of ['predecessor', 'misspelt'])
        assert.equal(client.environment.bookies.link(name)?.isWorking, false);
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
    assert.equal((await world.store.get('topic'))?.value.toString(), String(ledgerId));
    assert.deepEqual(
      (await world.region.ledgers.list()).map(({ name }) => name),
      [stampName(ledgerId)],
    );
  });

  it('outwaits an outage of the metadata store when it creates, until it is called off', async () => {
    await Promise.all([start(), start()]);
    const client = await connect();
    const transact = world.store.transact.bind(world.store);
    let attempts = 0;
    world.store.transact = () => Promise.reject(new MetadataUnavailableError(`outage at attempt ${++attempts}`));
    const callOff = new AbortController();
    const [patient, calledOff] = [create(client), create(client, { signal: callOff.signal })];
    await eventually(() => {
      assert(attempts > 1);
    });
    callOff.abort();
    await assert.rejects(calledOff, { code: 'stopped' });
    world.store.transact = transact;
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
    // At full strength with two, so that repair leaves it alone.
    const record = { ...(await ledger.record()), writeQuorum: 2 };
    const placeOn = (ensemble: string[]) =>
      world.store.transact({
        puts: [world.region.ledgers.put(name, { ...record, fragments: [{ firstEntry: 0, ensemble }] })],
      });
    await placeOn(['wiped-1', 'wiped-2']);
    const reader = await connect();
    await assert.rejects(reader.read(ledger.ledgerId, range), { code: 'unreadable' });
    await placeOn([a, b]);
    await assertReadable(reader, ledger);

    await Promise.all([stop(a), stop(b)]);
    await world.store.transact({ deletes: [world.region.ledgers.key(name)] });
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
