import assert from 'node:assert/strict';
import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { pulsar } from '../../proto/pulsar.js';
import { ackSetToBits, bitsToAckSet, decodeCommand, type OutgoingCommand } from '../../lib/wire/commands.js';
import { FieldReader } from '../../lib/wire/field-reader.js';
import { FrameSplitter, ProtocolError } from '../../lib/wire/frames.js';
import { toInt64 } from '../../lib/wire/int64.js';
import * as hot from '../../services/broker/protocol/hot-commands.js';
import { Outbox } from '../../services/broker/protocol/outbox.js';

const int64 = fc.oneof(
  fc.bigInt(0n, 300n),
  fc.bigInt(2n ** 53n - 3n, 2n ** 53n + 3n),
  fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
);
const uint53 = fc.maxSafeNat();
const bits = fc.option(fc.bigInt(1n, 2n ** 200n), { nil: undefined });

function opened(type: 'send' | 'ack', command: OutgoingCommand) {
  const bytes = pulsar.Command.serialize({ type, ...command });
  const reader = new FieldReader().reset(bytes, 0, bytes.length);
  assert.equal(hot.openCommand(reader), type === 'send' ? hot.SEND : hot.ACK);
  return reader;
}

describe('the hand-written codec of frequent commands', () => {
  it('reads sends and acks as the generated codec writes them, with all 64 bits', () => {
    const ids = fc.array(fc.record({ stamp: uint53, offset: uint53, pending: bits }, { noNullPrototype: true }));
    const property = fc.property(int64, int64, int64, ids, fc.boolean(), (one, two, three, ids, isCumulative) => {
      const send = { producerId: String(one), sequenceId: String(two), highestSequenceId: String(three) };
      assert.deepEqual(hot.readSend(opened('send', { send })), {
        producerId: toInt64(one),
        sequenceId: toInt64(two),
        highestSequenceId: toInt64(three),
        isTransactional: false,
      });
      const messageIds = ids.map(({ stamp, offset, pending = 0n }) => {
        return { ledgerId: stamp, entryId: offset, batchIndex: -1, ackSet: bitsToAckSet(pending).map(String) };
      });
      const ack = { consumerId: String(one), requestId: String(two), type: isCumulative ? 1 : 0, messageIds } as const;
      assert.deepEqual(hot.readAck(opened('ack', { ack })), {
        consumerId: toInt64(one),
        requestId: toInt64(two),
        isCumulative,
        ids,
        isTransactional: false,
      });
    });
    fc.assert(property, { seed: 4, numRuns: 300 });
  });

  it('fails on arbitrary bytes with a protocol error and nothing else', () => {
    const byte = fc.oneof(fc.constantFrom(0, 1, 2, 8, 16, 24, 26, 40, 42, 50, 82, 88, 255), fc.nat(255));
    let refusals = 0;
    const property = fc.property(fc.array(byte, { maxLength: 40 }), (values) => {
      const bytes = Buffer.from(values);
      const readFacts = (reader: FieldReader) =>
        hot.readMessageFacts(reader, Buffer.from([14, 1, 0, 0, 0, 0, 0, 0, 0, bytes.length, ...values]));
      for (const read of [hot.openCommand, hot.readSend, hot.readAck, hot.readFlow, hot.readFirstNumber, readFacts]) {
        try {
          read(new FieldReader().reset(bytes, 0, bytes.length));
        } catch (error) {
          assert(error instanceof ProtocolError, String(error));
          refusals++;
        }
      }
    });
    fc.assert(property, { seed: 5, numRuns: 2000 });
    assert(refusals > 0);
  });

  it('writes receipts and deliveries that the generated codec reads', async () => {
    const frame = fc.record({
      id: int64,
      other: int64,
      stamp: uint53,
      offset: uint53,
      count: fc.nat(),
      bits,
      size: fc.nat(20_000),
    });
    const property = fc.asyncProperty(fc.array(frame, { minLength: 1, maxLength: 30, size: 'max' }), async (frames) => {
      const socket = new PassThrough();
      const outbox = new Outbox(socket, () => socket.emit('written'));
      // Copied at once, as a socket does, since the outbox reuses its slabs.
      const written = buffer(socket.map((chunk: Buffer) => Buffer.from(chunk)));
      for (const { id, other, stamp, offset, count, bits, size } of frames) {
        outbox.sendReceipt(toInt64(id), toInt64(other), toInt64(id), stamp, offset);
        const to = { id: toInt64(id), epoch: toInt64(other), partition: (count % 3) - 1 };
        outbox.deliver(to, stamp, offset, count, bits, Buffer.alloc(size + 2, size), 1, size + 1);
      }
      await once(socket, 'written');
      socket.end();
      const read: unknown[] = [];
      new FrameSplitter({
        onFrame(bytes, commandAt, payloadAt, end) {
          const { sendReceipt, delivery } = decodeCommand(bytes.subarray(commandAt, payloadAt));
          const { ledgerId, entryId, partition } = (sendReceipt ?? delivery)?.messageId ?? assert.fail();
          const place = `${ledgerId}:${entryId}`;
          if (sendReceipt)
            read.push([sendReceipt.producerId, sendReceipt.sequenceId, sendReceipt.highestSequenceId, place]);
          if (!delivery) return;
          const { consumerId, consumerEpoch, redeliveryCount, ackSet } = delivery;
          read.push([
            consumerId,
            consumerEpoch,
            place,
            partition,
            redeliveryCount,
            ackSetToBits(ackSet),
            bytes.subarray(payloadAt, end),
          ]);
        },
      }).push(await written);
      const expected = frames.flatMap(({ id, other, stamp, offset, count, bits = 0n, size }) => [
        [String(id), String(other), String(id), `${stamp}:${offset}`],
        [
          String(id),
          String(other < 0n ? -1 : other),
          `${stamp}:${offset}`,
          (count % 3) - 1,
          count,
          bits,
          Buffer.alloc(size, size),
        ],
      ]);
      assert.deepEqual(read, expected);
    });
    await fc.assert(property, { seed: 6, numRuns: 60 });
  });
});
