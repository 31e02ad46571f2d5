import assert from 'node:assert/strict';
import fc from 'fast-check';
import { FieldReader } from '../../lib/wire/field-reader.js';
import { readMessageFacts } from '../../services/broker/protocol/hot-commands.js';
import { ABSENCE_MS_MAX, Deduplication, SEQUENCES_MAX } from '../../services/broker/topic/deduplication.js';
import { makeUpName } from '../../services/broker/topic/producer-identity.js';
import { payloadOf } from './raw-client.js';

const factsOf = (sequenceId: number) => readMessageFacts(new FieldReader(), payloadOf(sequenceId, ''));
const FIRST = factsOf(0);

function visit(deduplication: Deduplication, name: string, nowMs: number) {
  assert(deduplication.attach(name, nowMs));
  deduplication.noteAppended(name, FIRST);
  deduplication.noteStored(name, FIRST);
  deduplication.detach(name, nowMs);
}

describe("the deduplication policy's memory", () => {
  it('lets each id through once, however takeovers fall between checkpoints', () => {
    const send = fc.record({ name: fc.constantFrom('p', 'q'), sequenceId: fc.nat(30) });
    const step = fc.oneof(send, send, send, fc.constantFrom('checkpoint' as const, 'takeover' as const));
    const property = fc.property(fc.array(step, { maxLength: 60, size: 'max' }), (steps) => {
      let deduplication = new Deduplication([], 1);
      let records = deduplication.toRecords();
      let tail: { name: string; sequenceId: number }[] = [];
      const highest = new Map<string, number>();
      for (const one of steps) {
        if (one === 'checkpoint') {
          [records, tail] = [deduplication.toRecords(), []];
        } else if (one === 'takeover') {
          deduplication = new Deduplication(records, 1);
          for (const { name, sequenceId } of tail) deduplication.noteReplayed(name, factsOf(sequenceId), 1);
        } else {
          const { name, sequenceId } = one;
          deduplication.attach(name, 1);
          const last = highest.get(name) ?? -1;
          assert.equal(deduplication.lastSequenceId(name), last);
          assert.equal(deduplication.isDuplicate(name, factsOf(sequenceId)), sequenceId <= last);
          if (sequenceId <= last) continue;
          deduplication.noteAppended(name, factsOf(sequenceId));
          deduplication.noteStored(name, factsOf(sequenceId));
          highest.set(name, sequenceId);
          tail.push(one);
        }
      }
    });
    fc.assert(property, { seed: 11, numRuns: 100 });
  });

  it('forgets a producer that has been absent for 6 hours, but never one that is attached', () => {
    const before = new Deduplication([], 1);
    for (const name of ['absent', 'attached']) visit(before, name, 1);
    before.attach('attached', 1);
    const lastIdsAt = (nowMs: number) => {
      const after = new Deduplication(before.toRecords(), nowMs);
      return ['absent', 'attached'].map((name) => after.attach(name, nowMs) && after.lastSequenceId(name));
    };
    assert.deepEqual(lastIdsAt(1 + ABSENCE_MS_MAX), [0, 0]);
    assert.deepEqual(lastIdsAt(2 + ABSENCE_MS_MAX), [-1, 0]);
    before.forgetAbsent(2 + ABSENCE_MS_MAX);
    assert.deepEqual(before.toRecords(), [{ name: 'attached', lastSequenceId: '0', absentSinceMs: 0 }]);
  });

  it('refuses a name beyond its limit instead of forgetting one early', () => {
    const deduplication = new Deduplication([], 1);
    for (let index = 0; index < SEQUENCES_MAX; index++) visit(deduplication, `p${index}`, 1);
    assert.equal(deduplication.attach('one more', 2), false);
    assert(deduplication.attach('p0', 2) && deduplication.isDuplicate('p0', FIRST));
    assert(deduplication.attach('one more', 2 + ABSENCE_MS_MAX));
  });

  it('is not filled by producers that come and go under names that the broker made up', () => {
    const deduplication = new Deduplication([], 1);
    visit(deduplication, 'named', 1);
    for (let index = 0; index < 2 * SEQUENCES_MAX; index++) visit(deduplication, makeUpName('east'), 1);
    assert.equal(deduplication.lastSequenceId('named'), 0);
  });
});
