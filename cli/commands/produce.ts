import { InvalidArgumentError, type Command } from 'commander';
import type { Producer } from '../../client/index.js';
import { SetupError, toError } from '../../lib/runtime/errors.js';
import { MESSAGE_BYTES_MAX } from '../../lib/wire/frames.js';
import { readLines } from '../lines.js';
import { withClient } from '../with-client.js';

interface ProduceFlags {
  url: string;
  key?: string;
  property?: Record<string, string>;
}

export function addProduceCommand(program: Command): void {
  program
    .command('produce')
    .description('send the arguments to a topic, or else each line of standard input')
    .argument('<topic>', 'a bare name, or persistent://tenant/namespace/topic')
    .argument('[messages...]')
    .option('--url <url>', 'the service URL', 'pulsar://127.0.0.1:6650')
    .option('--key <key>', 'the key of every message')
    .option('--property <name=value>', 'a property of every message; may be repeated', addProperty)
    .action(produce);
}

function addProperty(text: string, properties: Record<string, string> | undefined): Record<string, string> {
  const at = text.indexOf('=');
  if (at < 1) throw new InvalidArgumentError('It must be of the form name=value.');
  return { ...properties, [text.slice(0, at)]: text.slice(at + 1) };
}

async function produce(topic: string, messages: string[], flags: ProduceFlags): Promise<void> {
  await withClient(flags.url, async (client) => {
    const sentCount = await sendAll(await client.createProducer({ topic }), messages, flags);
    console.log(`Sent ${counted(sentCount)} to ${topic}`);
  });
}

async function sendAll(producer: Producer, messages: string[], { key, property }: ProduceFlags): Promise<number> {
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
      producer.send({ data, key, properties: property }).then(onSent, onFailure);
      await producer.ready();
    }
  } catch (error) {
    onFailure(error);
  }
  await producer.close();
  if (failure === undefined) return sentCount;
  throw new SetupError(`${failure.message}; ${counted(sentCount)} confirmed as sent`, { cause: failure });
}

function counted(count: number): string {
  return `${count} message${count === 1 ? '' : 's'}`;
}
