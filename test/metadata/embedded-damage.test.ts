import assert from 'node:assert/strict';
import { cpSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { flipBit } from '../bookie/harness.js';
import { temporaryFolder } from '../support/folders.js';

describe("a standalone's metadata", () => {
  for (const [where, suffix] of [
    ['its log', '.log'],
    ['a table', '.ldb'],
  ] as const) {
    it(`is whole or is refused, wherever a bit of ${where} is flipped`, async () => {
      const folder = temporaryFolder();
      const store = await EmbeddedStore.open(folder);
      const puts = Array.from({ length: 100 }, (_, index) => ({
        key: `k${100 + index}`,
        value: Buffer.alloc(900, index),
      }));
      for (const put of puts) await store.transact({ puts: [put] });
      await store.close();
      if (suffix === '.ldb') await (await EmbeddedStore.open(folder)).close();
      const name = readdirSync(folder).find((file) => file.endsWith(suffix)) ?? assert.fail();

      let refusals = 0;
      for (let step = 0; step < 20; step++) {
        const copy = temporaryFolder();
        cpSync(folder, copy, { recursive: true });
        flipBit(path.join(copy, name), Math.floor((statSync(path.join(copy, name)).size * (step + 0.9)) / 20));
        const opened = await EmbeddedStore.open(copy).catch((error: unknown) => {
          assert.match(String(error), /the metadata in .* is damaged .* messages are untouched/);
          refusals += 1;
        });
        if (!opened) continue;
        const { items } = await opened.page('k', 'k', 1000);
        await opened.close();
        assert.deepEqual(
          items.map(({ key, value }) => ({ key, value })),
          puts,
        );
      }
      assert.ok(refusals > 10);
    });
  }
});
