import assert from 'node:assert/strict';
import path from 'node:path';
import { eventually } from '../support/eventually.js';
import { readAll, sendAll } from '../support/messages.js';
import { damage, headerOf } from '../operator/storage.js';
import { RestorableRegion, TOPIC } from './restorable-region.js';

describe('a restore that meets a damaged block', () => {
  let east: RestorableRegion;
  beforeEach(async () => {
    east = await RestorableRegion.open();
    await east.startBookie();
    await east.startBroker();
    await east.backUp();
  });
  afterEach(() => east.stop());

  const spoil = (text: string | Buffer) => damage({ dataDir: path.join(east.folder, 'bookie-a') }, text);
  /** A block that has just reached the entry log is still served whole from memory. */
  const accept = (ledgerId: number) =>
    eventually(async () => {
      const { status, body } = await east.admin.request('POST', `storage/ledgers/${ledgerId}/loss`);
      assert.equal(status, 200, JSON.stringify(body));
    });
  /** A block for each value. Resolves to their ledger, which is left open. */
  const sendBlocks = async (...values: string[]) => {
    for (const value of values) await sendAll(east.client, TOPIC, [value]);
    return (await east.region.segments.list()).at(-1)?.value.ledgerId ?? assert.fail();
  };
  const restoreAll = async () => {
    await east.loseAndRestore();
    await east.startAll();
    return (await east.notes()).join('\n');
  };

  it('keeps the ledgers after it, and leaves the hole to accept-loss', async () => {
    await east.sendSealed(['a']);
    const ledgerId = await sendBlocks('b', 'doomed');
    await east.unload();
    await east.sendSealed(['c']);
    await spoil('doomed');
    await accept(ledgerId);

    assert.match(await restoreAll(), new RegExp(`^no bookie can read the end of .*accept-loss ${ledgerId}"$`));
    await accept(ledgerId);
    assert.deepEqual(await readAll(east.client, TOPIC), ['a', 'b', 'c']);
  });

  it("keeps the ledgers after a ledger's header", async () => {
    await east.sendSealed(['a']);
    const ledgerId = await sendBlocks('b');
    await east.unload();
    await east.sendSealed(['c']);
    await spoil(headerOf(ledgerId));

    await restoreAll();
    assert.deepEqual(await readAll(east.client, TOPIC), ['a', 'b', 'c']);
  });

  it('keeps what comes before it in the last ledger', async () => {
    await sendBlocks('a', 'b', 'doomed-1', 'doomed-2', 'doomed-3');
    for (const number of [3, 2, 1]) await spoil(`doomed-${number}`);

    assert.match(await restoreAll(), /goes on from offset 2/);
    assert.deepEqual(await readAll(east.client, TOPIC), ['a', 'b']);
  });

  it('keeps a loss that was accepted before the backup', async () => {
    const ledgerId = await sendBlocks('a', 'doomed');
    await spoil('doomed');
    await accept(ledgerId);
    await east.backUp();
    await east.sendSealed(['b']);

    assert.equal(await restoreAll(), '');
    assert.deepEqual(await readAll(east.client, TOPIC), ['a', 'b']);
  });
});
