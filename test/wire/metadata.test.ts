import assert from 'node:assert/strict';
import fc from 'fast-check';
import { EntryRouting, SLOT_COUNT } from '../../lib/log/entry-routing.js';
import { ENTRY_HEADER_BYTES } from '../../lib/log/entry.js';
import { FieldReader } from '../../lib/wire/field-reader.js';
import { ProtocolError } from '../../lib/wire/frames.js';
import { toInt64 } from '../../lib/wire/int64.js';
import { decodePayload, encodePayload, isChecksumRight, METADATA_AT } from '../../lib/wire/payload.js';
import { readMessageFacts } from '../../services/broker/protocol/hot-commands.js';

const int64 = fc.oneof(fc.bigInt(0n, 300n), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)).map(String);
const bytes = fc.uint8Array({ maxLength: 20 }).map((array) => Buffer.from(array));
const text = fc.string({ unit: 'grapheme' });
const metadata = fc.record(
  {
    producerName: text,
    sequenceId: int64,
    publishTime: fc.maxSafeNat(),
    highestSequenceId: int64,
    batchSize: fc.integer({ min: 1, max: 1000 }),
    deliverAtTime: fc.maxSafeNat(),
    partitionKey: text,
    partitionKeyIsBase64: fc.boolean(),
    orderingKey: bytes,
    encryptionKeys: fc.array(bytes, { maxLength: 2 }),
    chunkUuid: fc.string(),
    chunkCount: fc.integer({ min: -1, max: 4 }),
    chunkIndex: fc.integer({ min: -1, max: 4 }),
  },
  { requiredKeys: ['producerName', 'sequenceId', 'publishTime'] },
);

const factsOf = (payload: Buffer) => readMessageFacts(new FieldReader(), payload);
const routing = new EntryRouting();
const routingOf = (payload: Buffer) => routing.read(Buffer.concat([Buffer.alloc(ENTRY_HEADER_BYTES), payload]), 0);

describe("a message's metadata", () => {
  it('is read in place as the generated codec writes it', () => {
    const property = fc.property(metadata, bytes, (written, body) => {
      const payload = encodePayload(written, body);
      const { sequenceId, highestSequenceId = sequenceId, chunkCount = 1, chunkIndex = 0 } = written;
      const facts = factsOf(payload);
      assert.equal(payload.toString('utf8', facts.nameAt, facts.nameEnd), written.producerName);
      assert.deepEqual(
        [facts.sequenceId, facts.highestSequenceId],
        [sequenceId, BigInt(highestSequenceId) > BigInt(sequenceId) ? highestSequenceId : sequenceId].map(toInt64),
      );
      assert.deepEqual([facts.publishTime, facts.batchSize], [written.publishTime, written.batchSize ?? 0]);
      assert.equal(facts.isEncrypted, (written.encryptionKeys?.length ?? 0) > 0);
      assert.equal(facts.isUnfinished, chunkIndex + 1 < Math.max(1, chunkCount));
      assert.equal(routingOf(payload).chunkUuid(), written.chunkUuid ?? '');
      assert.equal(routingOf(payload).deliverAtMs, written.deliverAtTime ?? 0);
      assert.deepEqual(decodePayload(payload).body, body);
    });
    fc.assert(property, { seed: 8, numRuns: 300 });
  });

  it('can be routed whenever a send is accepted with it, however it has been damaged', () => {
    const byte = fc.oneof(fc.constantFrom(0, 1, 10, 16, 50, 128, 136, 146, 152, 210, 216, 232, 255), fc.nat(255));
    const outcomes = { accepted: 0, refused: 0 };
    const property = fc.property(metadata, fc.array(fc.tuple(fc.nat(), byte), { maxLength: 3 }), (written, changes) => {
      const payload = encodePayload(written, Buffer.from('body'));
      for (const [at, value] of changes) payload[METADATA_AT - 1 + (at % (payload.length - METADATA_AT))] = value;
      let facts;
      try {
        facts = factsOf(payload);
      } catch (error) {
        assert(error instanceof ProtocolError, String(error));
        outcomes.refused++;
        return;
      }
      outcomes.accepted++;
      const route = routingOf(payload);
      assert.deepEqual([route.isUnfinished, route.deliverAtMs], [facts.isUnfinished, Math.max(0, facts.deliverAtTime)]);
      assert(route.chunkUuid().length < payload.length);
      assert(route.slot() >= 1 && route.slot() < SLOT_COUNT);
    });
    fc.assert(property, { seed: 9, numRuns: 1500 });
    assert(outcomes.accepted > 300 && outcomes.refused > 300, JSON.stringify(outcomes));
  });

  it('is under the checksum, like the body, to the last bit', () => {
    const property = fc.property(metadata, bytes, fc.nat(), (written, body, bit) => {
      const payload = encodePayload(written, body);
      assert(isChecksumRight(payload));
      const at = 2 + ((bit >> 3) % (payload.length - 2));
      payload.writeUInt8(payload.readUInt8(at) ^ (1 << (bit & 7)), at);
      assert(!isChecksumRight(payload));
    });
    fc.assert(property, { seed: 10, numRuns: 200 });
  });
});
