import assert from 'node:assert/strict';
import type { Outcome } from '../support/geminga.js';

/** A non-zero exit, and one line that says why. */
export function assertRefused({ status, stderr }: Outcome, cause: RegExp): void {
  assert.match(stderr, /^error: [^\n]+\n$/);
  assert.match(stderr, cause);
  assert.equal(status, 1);
}
