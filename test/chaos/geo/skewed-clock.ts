// Loaded ahead of each service, from a copy in the run's folder. So it is written as plain JavaScript.
import { readFileSync } from 'node:fs';

const POLL_MS = 250;
const flagAt = process.argv.indexOf('--region');

if (flagAt >= 0) {
  const file = new URL(`${process.argv[flagAt + 1] ?? ''}.skew`, import.meta.url);
  const readSkew = () => Number(readFileSync(file, 'utf8'));
  const trueNow = Date.now.bind(Date);
  let skewMs = readSkew();
  setInterval(() => (skewMs = readSkew()), POLL_MS).unref();
  Date.now = () => trueNow() + skewMs;
}
