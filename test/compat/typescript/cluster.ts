import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { Client, type ClientOptions, type Consumer, type Message, type Reader } from '../../../client/index.js';
import { eventually } from '../../support/eventually.js';
import { receiveMany, texts } from '../../support/messages.js';

export const { SERVICE_URL = '', ADMIN_URL = '' } = process.env;

/** Calls the admin API on a topic, or on a path below it. */
export async function admin(method: string, topic: string, path = '', body?: number): Promise<unknown> {
  const response = await fetch(`${ADMIN_URL}/admin/v2/${topic.replace('://', '/')}${path}`, {
    method,
    headers: body === undefined ? {} : { 'content-type': 'application/json' },
    body: body?.toString(),
  });
  const text = await response.text();
  assert(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return text === '' ? undefined : JSON.parse(text);
}

export function awaitBacklog(topic: string, count: number) {
  return eventually(async () => {
    const stats = (await admin('GET', topic, '/stats')) as { subscriptions: { s: { msgBacklog: number } } };
    assert.equal(stats.subscriptions.s.msgBacklog, count);
  });
}

export async function take(source: Consumer | Reader, count: number) {
  return texts(await receiveMany(source, count)).join('');
}

export async function takeOne(source: Consumer | Reader) {
  return source.receive({ timeoutMs: 30_000 });
}

/** Receives and acknowledges in the background, until the consumer is closed. */
export function collect(consumer: Consumer) {
  const messages: Message[] = [];
  void (async () => {
    for await (const message of consumer) {
      messages.push(message);
      void consumer.ack(message);
    }
  })();
  return messages;
}

/** Sends each word as one entry, and each of its letters as a message. */
export async function sendWords(client: Client, topic: string, words: string) {
  const producer = await client.createProducer({ topic });
  const ids = [];
  for (const word of words.split(' ')) {
    ids.push(...(await Promise.all(Array.from(word, (data) => producer.send({ data })))));
  }
  await producer.close();
  return ids;
}

/** Call inside `describe`: a new client and topic for each call, on the cluster that test_typescript.py names. */
export function useCluster() {
  const clients: Client[] = [];
  afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));
  return (options: Partial<ClientOptions> = {}) => {
    const client = new Client({ serviceUrl: SERVICE_URL, ...options });
    clients.push(client);
    const name = randomUUID();
    return { client, name, topic: `persistent://public/default/${name}` };
  };
}
