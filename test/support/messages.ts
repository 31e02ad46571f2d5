import type { Client, Message, ReceiveOptions } from '../../client/index.js';

export function numbered(count: number, prefix = 'm', from = 0): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}${from + index}`);
}

export function texts(messages: Message[]): string[] {
  return messages.map((message) => message.data.toString());
}

export async function sendAll(client: Client, topic: string, values: string[], batching = false) {
  const producer = await client.createProducer({ topic, batching });
  const ids = await Promise.all(values.map((data) => producer.send({ data })));
  await producer.close();
  return ids;
}

export async function receiveMany(source: { receive(options: ReceiveOptions): Promise<Message> }, count: number) {
  const messages: Message[] = [];
  while (messages.length < count) messages.push(await source.receive({ timeoutMs: 30_000 }));
  return messages;
}

/** Everything that a topic holds. */
export async function readAll(client: Client, topic: string, start: 'earliest' | Date = 'earliest'): Promise<string[]> {
  const reader = await client.createReader({ topic, start });
  const messages: Message[] = [];
  while (await reader.hasMessageAvailable()) messages.push(await reader.receive({ timeoutMs: 30_000 }));
  await reader.close();
  return texts(messages);
}

/** What a subscription is owed, without acknowledging any. A last message, sent now, shows that nothing else is. */
export async function owed(client: Client, topic: string, subscription: string): Promise<string[]> {
  const consumer = await client.subscribe({ topic, subscription, type: 'Shared' });
  await sendAll(client, topic, ['the end']);
  const messages: Message[] = [];
  for await (const message of consumer) {
    if (message.data.toString() === 'the end') {
      await consumer.ack(message);
      break;
    }
    messages.push(message);
  }
  await consumer.close();
  return texts(messages);
}
