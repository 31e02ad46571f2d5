import { isUtf8 } from 'node:buffer';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { z } from 'zod';
import type { Client, Consumer, Message, Reader, SubscriptionType } from '../../client/index.js';
import { SetupError, toError } from '../../lib/runtime/errors.js';
import { addClientFlags, withClient, type ClientFlags } from '../client-flags.js';

const NEWLINE = Buffer.from('\n');
const STOP_SIGNALS = ['SIGINT', 'SIGTERM'];
const TYPES: SubscriptionType[] = ['Exclusive', 'Failover', 'Shared', 'Key_Shared'];

type Start = 'earliest' | 'latest' | Date;

interface ConsumeFlags extends ClientFlags {
  subscription?: string;
  type?: SubscriptionType;
  from: Start;
  count?: number;
  compacted?: boolean;
  json?: boolean;
}

export function addConsumeCommand(program: Command): void {
  const fromHelp = 'earliest, latest or an ISO time; a subscription that exists is moved only by a time';
  addClientFlags(program.command('consume'))
    .description("print a topic's messages, one a line, and wait for more")
    .argument('<topic>', 'a bare name, or persistent://tenant/namespace/topic')
    .option('--subscription <name>', 'acknowledge what is printed, so that the next run goes on from there')
    .addOption(new Option('--type <type>', "the subscription's type, Exclusive by default").choices(TYPES))
    .option('--from <start>', fromHelp, parseStart, 'earliest')
    .option('--count <n>', 'stop after this many messages', parseCount)
    .option('--compacted', "print only each key's latest message, as far as the topic is compacted")
    .option('--json', 'print each message as a JSON object, with its id, key, properties and times')
    .action(consume);
}

function parseStart(text: string): Start {
  if (text === 'earliest' || text === 'latest') return text;
  const isoTime = z.union([z.iso.datetime({ offset: true, local: true }), z.iso.date()]);
  if (isoTime.safeParse(text).success) return new Date(text);
  throw new InvalidArgumentError('It must be earliest, latest or a time such as 2026-01-31T12:00:00Z.');
}

function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number above 0.');
}

async function consume(topic: string, flags: ConsumeFlags): Promise<void> {
  if (flags.type !== undefined && flags.subscription === undefined) throw new SetupError('--type needs --subscription');
  await withClient(flags, (client) => consumeUntilStopped(client, topic, flags));
}

async function consumeUntilStopped(client: Client, topic: string, flags: ConsumeFlags): Promise<void> {
  const stopping = new AbortController();
  let source: Consumer | Reader | undefined;
  const stop = (): void => {
    stopping.abort();
    // Once printing, the loop ends by itself, after the ack of the line that it is on.
    if (source === undefined) void client.close();
  };
  for (const signal of STOP_SIGNALS) process.once(signal, stop);
  // Each write's callback gets the error too, and deals with it.
  process.stdout.on('error', () => undefined);
  try {
    source = await open(client, topic, flags);
    await print(source, flags, stopping);
  } catch (error) {
    if (source !== undefined || !stopping.signal.aborted) throw error;
  }
}

async function open(client: Client, topic: string, flags: ConsumeFlags): Promise<Consumer | Reader> {
  const { subscription, type, from, compacted: readCompacted } = flags;
  if (subscription === undefined) return client.createReader({ topic, start: from, readCompacted });
  const initialPosition = from instanceof Date ? 'latest' : from;
  const consumer = await client.subscribe({ topic, subscription, type, initialPosition, readCompacted });
  if (from instanceof Date) await consumer.seek(from);
  return consumer;
}

async function print(source: Consumer | Reader, flags: ConsumeFlags, stopping: AbortController): Promise<void> {
  const { signal } = stopping;
  let ackFailure = undefined as Error | undefined;
  const onAckFailure = (error: unknown): void => {
    ackFailure ??= toError(error);
    stopping.abort();
  };
  try {
    for (let printed = 0; printed < (flags.count ?? Infinity); printed++) {
      const message = await source.receive({ signal });
      await writeLine(flags.json === true ? toJson(message) : message.data);
      if ('ack' in source) source.ack(message).catch(onAckFailure);
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (error !== signal.reason && code !== 'EPIPE' && code !== 'ended') throw error;
  }
  await source.close();
  if (ackFailure !== undefined) throw new SetupError(`printed messages may come again: ${ackFailure.message}`);
}

function writeLine(line: Buffer): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(Buffer.concat([line, NEWLINE]), (error) => {
      if (error) reject(error);
      else resolve();
    });
  });
}

function toJson({ data, isNull, orderingKey, sequenceId, ...rest }: Message): Buffer {
  const content = {
    ...(orderingKey && shown('orderingKey', orderingKey)),
    ...(isNull ? { data: null } : shown('data', data)),
  };
  return Buffer.from(JSON.stringify({ ...rest, sequenceId: String(sequenceId), ...content }));
}

function shown(name: string, bytes: Buffer): Record<string, string> {
  return isUtf8(bytes) ? { [name]: bytes.toString() } : { [`${name}Base64`]: bytes.toString('base64') };
}
