import type { Command, CommandInput } from '../../proto/generated/pulsar/Command.js';
import type { ServerError } from '../../proto/generated/pulsar/ServerError.js';
import { pulsar } from '../../proto/pulsar.js';
import { messageOf } from '../runtime/errors.js';
import { BATCH_MESSAGES_MAX, ProtocolError } from './frames.js';

export type { Command, ServerError };

export const PROTOCOL_VERSION = 21;

/** One command, as `{ lookup: { … } }`. */
export type OutgoingCommand = Omit<CommandInput, 'type'>;

/** A frame up to its payload, which the caller writes next. */
export function encodeCommand(command: OutgoingCommand, payloadBytes = 0): Buffer {
  const type = Object.keys(command)[0] as Command['type'];
  const body = pulsar.Command.serialize({ type, ...command });
  const frame = Buffer.allocUnsafe(8 + body.length);
  frame.writeUInt32BE(4 + body.length + payloadBytes, 0);
  frame.writeUInt32BE(body.length, 4);
  body.copy(frame, 8);
  return frame;
}

export function decodeCommand(bytes: Buffer): Command {
  try {
    return pulsar.Command.deserialize(bytes);
  } catch (cause) {
    throw new ProtocolError(`a command cannot be decoded: ${messageOf(cause)}`, { cause });
  }
}

/** An ack set as one number, in which bit i is set while message i of a batch is unacknowledged. */
export function ackSetToBits(words: readonly (string | number | bigint)[]): bigint {
  if (words.length * 64 > BATCH_MESSAGES_MAX) {
    throw new ProtocolError(`an ack set is longer than the largest batch, of ${BATCH_MESSAGES_MAX} messages`);
  }
  // Through text, since shifting a word at a time is quadratic.
  const digits = words.map((word) => BigInt.asUintN(64, BigInt(word)).toString(16).padStart(16, '0'));
  return BigInt(`0x0${digits.reverse().join('')}`);
}

export function bitsToAckSet(bits: bigint): bigint[] {
  const words: bigint[] = [];
  const digits = bits === 0n ? '' : bits.toString(16);
  for (let end = digits.length; end > 0; end -= 16) {
    words.push(BigInt.asIntN(64, BigInt(`0x${digits.slice(Math.max(0, end - 16), end)}`)));
  }
  return words;
}

export function countBits(bits: bigint): number {
  return bits.toString(2).replaceAll('0', '').length;
}
