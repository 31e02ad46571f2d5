import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import type { Holdings } from '../../lib/ledger/holdings.js';
import { stampName } from '../../lib/metadata/stamps.js';
import type { Row } from '../../lib/metadata/table.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { RollCall } from '../../services/broker/admin/roll-call.js';
import { findWeak } from '../../services/broker/admin/strength.js';
import { assertRefused } from '../cli/refusal.js';
import { eventually } from '../support/eventually.js';
import { runGeminga, startGeminga } from '../support/geminga.js';
import { numbered, readAll, sendAll } from '../support/messages.js';
import { Storage, THREE_COPIES } from './storage.js';

const T = 'public/default/t';
const UNLOAD = `persistent/${T}/unload`;

describe('the strength of ledgers', function () {
  this.timeout(120_000);
  let east: Storage;
  afterEach(() => east.cluster.stop());

  const start = (words: string) =>
    startGeminga(['bookie', ...words.split(' ')], { env: { GEMINGA_ADMIN_URL: east.broker.adminUrl } });

  /** Stops a bookie and leaves it listed, as a killed one is until its lease ends. */
  async function kill(index: number, address = east.bookie(index).address) {
    const bookie = east.bookie(index);
    const nodes = east.region.nodes('bookie');
    const { value } = (await nodes.get(bookie.id)) ?? assert.fail();
    await east.stopBookies(bookie);
    await east.region.store.transact({ puts: [nodes.put(bookie.id, { ...value, address })] });
    await eventually(async () => {
      assert.match((await east.report()).weak[0]?.cause ?? '', new RegExp(`bookie ${bookie.id} does not answer`));
    });
    return { ...bookie, endLease: () => east.region.store.transact({ deletes: [nodes.key(bookie.id)] }) };
  }

  it('counts a listed bookie as down beside its successor, and --wait ends once that has the copies', async () => {
    east = await Storage.start([{}, {}, {}], THREE_COPIES);
    await sendAll(east.client, 't', numbered(20));
    await east.admin.write('PUT', UNLOAD);
    await east.output('list --wait');
    const dead = await kill(0);
    const alone = await east.output('list');
    assert.match(alone, /^2 ledgers, 2 below full strength\.$/m);
    assert.match(
      alone,
      /Ledger \d+ \(persistent:\/\/public\/default\/t\): bookie \S+ does not answer\. .*: add a bookie$/m,
    );
    assert.match(alone, /Ledger \d+ \(cursors of shard \d+\): /);
    assertRefused(await east.run('list --wait 0'), /2 ledgers are still below full strength/);

    const successor = await east.addBookie({ port: Number(dead.address.split(':')[1]) });
    const text = await east.output('list');
    assert.match(text, new RegExp(`^${dead.id} +${dead.address} .* down `, 'm'));
    assert.match(text, new RegExp(`^${successor.id} +${dead.address} .* writable `, 'm'));
    assert.match(text, /default\/t\): bookie \S+ does not answer$/m);

    const waiting = start('list --wait');
    await eventually(() => {
      assert.match(waiting.stderr, /Waiting for \d ledgers? below full strength/);
    });
    await dead.endLease();
    assert.equal(await waiting.ended, 0, waiting.stderr);
    assert.match(waiting.stdout, / 0 below full strength/);
    await east.wipe(east.bookie(1), east.bookie(2));
    await east.addBookie();
    assert.deepEqual(await readAll(east.client, 't'), numbered(20));
  });

  it('does not wait long for a bookie that hangs', async () => {
    east = await Storage.start([{}, {}, {}], THREE_COPIES);
    await sendAll(east.client, 't', ['x']);
    const sockets: Socket[] = [];
    const mute = createServer((socket) => sockets.push(socket.on('error', () => undefined))).listen(0, '127.0.0.1');
    await once(mute, 'listening');
    try {
      const { id } = await kill(0, `127.0.0.1:${(mute.address() as AddressInfo).port}`);
      assert.equal((await east.report()).bookies.find((bookie) => bookie.id === id)?.state, 'down');
    } finally {
      mute.close();
      for (const socket of sockets) socket.destroy();
    }
  });

  it('names the oldest 20, and the group that needs a bookie', async () => {
    east = await Storage.start([{ group: 'gold' }, { group: 'gold' }, {}, {}, {}], THREE_COPIES);
    await east.admin.write('POST', 'namespaces/public/default/persistence/bookieAffinity', {
      bookkeeperAffinityGroupPrimary: 'gold',
    });
    for (const topic of numbered(22, 't')) await sendAll(east.client, topic, ['x']);
    await eventually(async () => {
      const text = await east.output('list');
      assert.equal(text.match(/: it has only 2 of 3 bookies\. .*: add a bookie in group gold$/gm)?.length, 20);
      assert.match(text, /22 below full strength\.\n {2}Ledger \d+ \(\S+\/t0\)[^]*\n {2}And 2 more\.\n$/);
    });
  });

  it('holds up a decommission while the bookie has a copy that another lacks', async () => {
    east = await Storage.start([{}]);
    await sendAll(east.client, 't', ['x']);
    await east.admin.write('PUT', UNLOAD);
    const leaving = east.bookie(0);
    const heir = await east.addBookie();
    // The record names a bookie that has nothing, so the copy that it does not name is the only one.
    const { ledgerId, ...record } = await east.lastLedgerOf(T);
    const { ledgers, store } = east.region;
    const placeOn = (id: string) =>
      store.transact({
        puts: [ledgers.put(stampName(ledgerId), { ...record, fragments: [{ firstEntry: 0, ensemble: [id] }] })],
      });
    await placeOn(heir.id);
    const { belowFullStrength, weak, troubled } = await east.report();
    assert.equal(belowFullStrength, 1);
    if (troubled.length === 0) assert.equal(weak[0]?.cause, `bookie ${heir.id} lacks 2 entries`);

    const { status, stdout, stderr } = await east.run(`decommission ${leaving.id}`);
    assert.match(stderr, new RegExp(`error: ledger ${ledgerId} .* cannot be moved`));
    assert.deepEqual({ status, stdout }, { status: 1, stdout: '' });
  });

  for (const whose of ['own', "shard's"]) {
    it(`fails requests for a topic whose ${whose} open ledger is troubled, until its bookies return`, async () => {
      east = await Storage.start([{}, {}, {}], THREE_COPIES);
      await sendAll(east.client, 't', ['x']);
      // Unloading closes the topic's ledger, and starts one of cursors.
      if (whose !== 'own') await east.admin.write('PUT', UNLOAD);
      await east.abandonLedgers();
      const gone = [east.bookie(0), east.bookie(1)];
      await east.stopBookies(...gone);
      await east.addBookie();
      await eventually(async () => {
        assert.equal((await east.report()).troubledCount, 1);
      }, 90_000);
      const stats = () => east.admin.request('GET', `persistent/${T}/stats`);
      for (const { status, body } of await Promise.all([stats(), stats(), stats()])) {
        assert.equal(status, 503);
        assert.match(
          (body as { reason: string }).reason,
          /^ledger (\d+) cannot be recovered: it was not closed.*"geminga bookie accept-loss \1"$/,
        );
      }
      assertRefused(await east.run('list --wait'), /1 ledger cannot be repaired.*accept-loss/);

      for (const { dataDir } of gone) await east.addBookie({ dataDir });
      await eventually(async () => {
        assert.equal((await stats()).status, 200);
      });
      assert.deepEqual(await readAll(east.client, 't'), ['x']);
    });
  }
});

describe('the copies of an open ledger', () => {
  const fragments = [{ firstEntry: 0, ensemble: ['a', 'b', 'c'] }];
  const value = { state: 'open', writeQuorum: 3, ackQuorum: 2, fragments, standIns: [], groups: [] };
  const row = { name: stampName(7), value } as unknown as Row<LedgerRecord>;

  /** Each bookie's last entry, at the first asking and at the second. */
  async function causeGiven(ends: Record<string, number[]>) {
    const ask = (bookie: string): Promise<Holdings> => {
      const last = ends[bookie]?.shift() ?? assert.fail();
      return Promise.resolve(new Map([[7, { runs: [{ first: 0, last }], lastAddConfirmed: last - 1 }]]));
    };
    return (await findWeak({ ask, bookies: () => [] } as unknown as RollCall, [row])).get(row)?.cause;
  }

  it('are whole while blocks are in flight', async () => {
    assert.equal(await causeGiven({ a: [9, 30], b: [9, 30], c: [5, 20] }), undefined);
    assert.equal(await causeGiven({ a: [9], b: [8], c: [8] }), undefined);
  });

  it('are not if one stays behind, be it only by the last confirmed block', async () => {
    assert.equal(await causeGiven({ a: [9, 30], b: [9, 30], c: [5, 5] }), 'bookie c lacks 4 entries');
    assert.equal(await causeGiven({ a: [9, 9], b: [9, 9], c: [8, 8] }), 'bookie c lacks 1 entry');
  });
});

describe('a mistyped bookie command', () => {
  const cases = [
    ['lst --admin-url http://127.0.0.1:1', /unknown command 'lst' \(Did you mean list\?\)/],
    ['decomission ab12', /unknown command 'decomission' \(Did you mean decommission\?\)/],
    ['--regoin east', /unknown option '--regoin' \(Did you mean --region\?\)/],
    ['list extra', /too many arguments for 'list'/],
    ['list --wait soon', /whole number of seconds/],
  ] as const;
  for (const [words, cause] of cases) {
    it(`is named: ${words}`, async () => {
      assertRefused(await runGeminga(['bookie', ...words.split(' ')]), cause);
    });
  }
});
