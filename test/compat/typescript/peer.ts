// The other end of test_typescript.py: takes a task as JSON on standard input, and prints what it received.
import { json } from 'node:stream/consumers';
import { Client, type OutgoingMessage, type ProducerOptions } from '../../../client/index.js';
import { receiveMany } from '../../support/messages.js';

interface Task {
  topic: string;
  send?: { options: Partial<ProducerOptions>; messages: (OutgoingMessage & { data: string })[] }[];
  receive?: number;
}

const { topic, send = [], receive = 0 } = (await json(process.stdin)) as Task;
const client = new Client({ serviceUrl: process.env.SERVICE_URL ?? '' });
for (const { options, messages } of send) {
  const producer = await client.createProducer({ ...options, topic });
  await Promise.all(messages.map((each) => producer.send({ ...each, data: Buffer.from(each.data, 'base64') })));
}
const consumer = await client.subscribe({ topic, subscription: 'peer', initialPosition: 'earliest' });
const received = (await receiveMany(consumer, receive)).map(({ data, key, orderingKey, properties, eventTime }) => ({
  data: data.toString('base64'),
  key,
  orderingKey: orderingKey?.toString(),
  properties,
  eventTime: eventTime?.getTime(),
}));
await client.close();
console.log(JSON.stringify(received));
