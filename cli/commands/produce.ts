import { InvalidArgumentError, type Command } from 'commander';
import type { Producer } from '../../client/index.js';
import { counted } from '../../lib/runtime/counted.js';
import { SetupError, toError } from '../../lib/runtime/errors.js';
import { MESSAGE_BYTES_MAX } from '../../lib/wire/frames.js';
import { addClientFlags, withClient, type ClientFlags } from '../client-flags.js';
import { readLines } from '../lines.js';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

interface ProduceFlags extends ClientFlags {
  key?: string;
  orderingKey?: string;
  delay?: number;
  property?: Record<string, string>;
}

export function addProduceCommand(program: Command): void {
  addClientFlags(program.command('produce'))
    .description('send the arguments to a topic, or else each line of standard input')
    .argument('<topic>', 'a bare name, or persistent://tenant/namespace/topic')
    .argument('[messages...]')
    .option('--key <key>', 'the key of every message')
    .option('--ordering-key <key>', 'what Key_Shared subscriptions go by, in place of the key')
    .option('--delay <duration>', 'such as 30s or 2h; Shared and Key_Shared subscriptions wait that long', parseDelay)
    .option('--property <name=value>', 'a property of every message; may be repeated', addProperty)
    .action(produce);
}

function parseDelay(text: string): number {
  const [, amount, unit = ''] = /^(\d{1,9})(ms|[smhd])$/.exec(text) ?? [];
  const unitMs = UNIT_MS[unit];
  if (unitMs === undefined) throw new InvalidArgumentError('It must be a whole number and one of ms, s, m, h or d.');
  return Number(amount) * unitMs;
}

function addProperty(text: string, properties: Record<string, string> | undefined): Record<string, string> {
  const at = text.indexOf('=');
  if (at < 1) throw new InvalidArgumentError('It must be of the form name=value.');
  return { ...properties, [text.slice(0, at)]: text.slice(at + 1) };
}

async function produce(topic: string, messages: string[], flags: ProduceFlags): Promise<void> {
  await withClient(flags, async (client) => {
    const sentCount = await sendAll(await client.createProducer({ topic }), messages, flags);
    console.log(`Sent ${counted(sentCount, 'message')} to ${topic}`);
  });
}

async function sendAll(producer: Producer, messages: string[], flags: ProduceFlags): Promise<number> {
  const { key, orderingKey, property: properties, delay: deliverAfterMs } = flags;
  const source = messages.length > 0 ? messages : readLines(process.stdin, MESSAGE_BYTES_MAX);
  let sentCount = 0;
  let failure = undefined as Error | undefined;
  const onSent = (): void => {
    sentCount++;
  };
  const onFailure = (error: unknown): void => {
    failure ??= toError(error);
    // Input such as `tail -f` may never end by itself.
    process.stdin.destroy();
  };
  try {
    for await (const data of source) {
      if (failure !== undefined) break;
      producer.send({ data, key, orderingKey, properties, deliverAfterMs }).then(onSent, onFailure);
      await producer.ready();
    }
  } catch (error) {
    onFailure(error);
  }
  await producer.close();
  if (failure === undefined) return sentCount;
  throw new SetupError(`${failure.message}; ${counted(sentCount, 'message')} confirmed as sent`, { cause: failure });
}
