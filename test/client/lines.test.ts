import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import fc from 'fast-check';
import { readLines } from '../../cli/lines.js';

async function linesOf(chunks: Iterable<Buffer>, lineBytesMax = 100) {
  const lines = [];
  for await (const line of readLines(Readable.from(chunks), lineBytesMax)) lines.push(line);
  return lines;
}

describe("produce's input", () => {
  it('gives the same lines wherever the reads are cut', async () => {
    const expected = [Buffer.from('é'), Buffer.from(''), Buffer.from('a\rb'), Buffer.from([0xe9])];
    const bytes = Buffer.concat([Buffer.from('\ufeffé\r\n\na\rb\n'), Buffer.from([0xe9])]);
    const property = fc.asyncProperty(fc.array(fc.nat(bytes.length)), async (cuts) => {
      const ends = [...cuts.sort((a, b) => a - b), bytes.length];
      assert.deepEqual(await linesOf(ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end))), expected);
    });
    await fc.assert(property, { seed: 1 });
  });

  it('finds no line in an empty file, or after the last newline', async () => {
    assert.deepEqual(await linesOf([Buffer.from('\ufeff')]), []);
    assert.deepEqual(await linesOf([Buffer.from('a\n')]), [Buffer.from('a')]);
  });

  it('refuses a line that never ends, and UTF-16', async () => {
    function* endless() {
      yield Buffer.from('a\n');
      for (;;) yield Buffer.from('x');
    }
    await assert.rejects(linesOf(endless()), /line 2 is over the limit of 100 bytes/);
    await assert.rejects(linesOf([Buffer.from('\ufeffa\r\n', 'utf16le')]), /UTF-16/);
  });
});
