// For each message from its parent, scrapes a URL several times at once, and answers with the size of one scrape, or why one failed.
import assert from 'node:assert/strict';
import { request } from 'undici';

const [url = '', count] = process.argv.slice(2);

async function scrape(): Promise<number> {
  const { statusCode, body } = await request(url);
  assert.equal(statusCode, 200);
  let sizeBytes = 0;
  for await (const piece of body) sizeBytes += (piece as Buffer).length;
  return sizeBytes;
}

process.on('message', () => {
  void Promise.all(Array.from({ length: Number(count) }, scrape))
    .then(([sizeBytes]) => sizeBytes, String)
    .then((answer) => process.send?.(answer));
});
process.on('disconnect', () => process.exit());
process.send?.('ready');
