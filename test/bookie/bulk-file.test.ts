import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { BulkFile } from '../../lib/runtime/bulk-file.js';
import { borrowBuffer, returnBuffer } from '../../lib/runtime/spare-buffers.js';
import { temporaryFolder } from '../support/folders.js';

const size = fc.oneof(fc.nat(5000), fc.nat(1_500_000), fc.constantFrom(4096, 65_536, 1 << 20));

/** All in the same memory. */
function* reusing(parts: Buffer[]) {
  const carrier = Buffer.alloc(1_500_000);
  for (const part of parts) yield carrier.subarray(0, part.copy(carrier));
}

describe('a bulk file', () => {
  it('writes and reads any range as a plain file does, and touches no byte around it', async () => {
    const name = path.join(temporaryFolder(), 'file');
    const sizes = fc.array(size, { maxLength: 4 });
    const property = fc.asyncProperty(size, size, sizes, size, size, async (before, wanted, lengths, at, readBytes) => {
      const old = Buffer.alloc(before, 'old');
      writeFileSync(name, old);
      const position = Math.min(wanted, before);
      const parts = lengths.map((length) => randomBytes(length));
      const written = Buffer.concat(parts);
      const expected = Buffer.concat([old.subarray(0, position), written, old.subarray(position + written.length)]);
      const file = await BulkFile.open(name, 'r+');
      try {
        let slowPieces = at % 4;
        await file.write(position, reusing(parts), () => slowPieces-- > 0);
        const target = Buffer.alloc(readBytes);
        assert(target.subarray(0, await file.read(at, target)).equals(expected.subarray(at, at + readBytes)));
      } finally {
        await file.close();
      }
      assert(readFileSync(name).equals(expected));
    });
    await fc.assert(property, { seed: 1, numRuns: 80 });
  });

  it('serves more writers at once than it has memory for direct writes', async () => {
    const folder = temporaryFolder();
    await Promise.all(
      Array.from({ length: 20 }, async (_, index) => {
        const [name, bytes] = [path.join(folder, String(index)), randomBytes(1_200_000)];
        const file = await BulkFile.open(name, 'wx');
        await file.write(0, [bytes]).finally(() => file.close());
        assert(readFileSync(name).equals(bytes));
      }),
    );
  });
});

describe('spare buffers', () => {
  it('are lent again once for each return, and never those of others', () => {
    const [borrowed, foreign] = [borrowBuffer(7 << 20), Buffer.alloc(7 << 20)];
    for (const buffer of [borrowed.subarray(5), borrowed, foreign]) returnBuffer(buffer);
    assert(borrowBuffer(7 << 20).buffer === borrowed.buffer);
    const next = borrowBuffer(7 << 20).buffer;
    assert(next !== borrowed.buffer && next !== foreign.buffer);
  });

  it('are let go past a bound', () => {
    const borrowMany = () => Array.from({ length: 10 }, () => borrowBuffer(5 << 20));
    const first = borrowMany();
    for (const buffer of first) returnBuffer(buffer);
    assert.equal(borrowMany().filter(({ buffer }) => first.some((one) => one.buffer === buffer)).length, 2);
  });
});
