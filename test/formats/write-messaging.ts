import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import path from 'node:path';
import type { Client } from '../../client/index.js';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import { compact, trimTo, write } from '../compaction/tables.js';
import type { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { receiveMany, sendAll } from '../support/messages.js';
import * as story from './story.js';

const share = (client: Client, topic: string) =>
  client.subscribe({ topic, subscription: 's', type: 'Shared', initialPosition: 'earliest' });

async function acknowledgeAllBut(client: Client, topic: string, count: number, left: string[]) {
  const consumer = await share(client, topic);
  for (const message of await receiveMany(consumer, count)) {
    if (!left.includes(message.data.toString())) await consumer.ack(message);
  }
  return consumer;
}

async function writeDelayed(client: Client, admin: Admin) {
  await (await share(client, story.DELAYED)).close();
  const producer = await client.createProducer({ topic: story.DELAYED });
  await Promise.all([
    ...story.PENDING.map((data) => producer.send({ data, deliverAt: story.PENDING_UNTIL_MS })),
    ...story.DUE.map((data) => producer.send({ data, deliverAfterMs: 5000 })),
  ]);
  await producer.close();
  await admin.write('PUT', `persistent/${story.DELAYED}/unload`);
}

async function writeTrimmed(client: Client, admin: Admin, dir: string) {
  const topic = story.TRIMMED;
  for (const text of story.SEGMENTS) {
    await sendAll(client, topic, [text]);
    await admin.write('PUT', `persistent/${topic}/unload`);
  }
  await eventually(async () => {
    assert.equal((await admin.internalStats(topic)).ledgers.filter(({ offloaded }) => offloaded).length, 3);
  });
  await (await acknowledgeAllBut(client, topic, story.SEGMENTS.length, [story.KEPT])).close();
  await trimTo({ client, admin }, 1, topic);
  await eventually(() => {
    const names = readdirSync(path.join(dir, 'bucket/geminga/east', topic), { recursive: true, encoding: 'utf8' });
    const count = (suffix: string) => names.filter((name) => name.endsWith(suffix)).length;
    assert.deepEqual([count('.gaps'), count('.segment')], [1, 1]);
  });
}

async function writeHoled(client: Client) {
  const topic = story.HOLED;
  await sendAll(client, topic, story.WITH_HOLES);
  await (await acknowledgeAllBut(client, topic, story.WITH_HOLES.length, story.HOLES)).close();
  const consumer = await share(client, topic);
  const first = (await receiveMany(consumer, story.HOLES.length)).slice(0, 1);
  for (let round = 0; round < 2; round++) {
    consumer.redeliver(first);
    await receiveMany(consumer, 1);
  }
  await consumer.close();
}

export async function writeMessaging(client: Client, admin: Admin, dir: string) {
  await admin.write('PUT', `namespaces/${story.LOCAL_NAMESPACE}`, { replication_clusters: ['east'] });
  await writeDelayed(client, admin);
  await write({ client, admin }, story.CHANGES, story.COMPACTED);
  await compact({ client, admin }, story.COMPACTED);
  await trimTo({ client, admin }, 0, story.COMPACTED);
  await writeTrimmed(client, admin, dir);
  await writeHoled(client);
  for (const schema of story.SCHEMAS) {
    assert.equal((await admin.request('POST', `schemas/${story.TYPED}/schema`, schema)).status, 200);
  }
}

/** Leaves the producer attached. Becoming exclusive saves a checkpoint, so its mark is in that and not in a replay. */
export async function writeDeduplicated(serviceUrl: string, admin: Admin) {
  await admin.write('PUT', `persistent/${story.DEDUPLICATED}`);
  await admin.write('POST', `persistent/${story.DEDUPLICATED}/deduplicationEnabled`, true);
  const raw = await RawClient.open(serviceUrl);
  await raw.ask({ producer: story.PRODUCER }, 'producerSuccess');
  raw.send(story.LAST_SEQUENCE_ID, payloadOf(story.LAST_SEQUENCE_ID, 'once'));
  await raw.receipts(1);
  await raw.ask({ closeProducer: { producerId: 1, requestId: 2 } }, 'success');
  await raw.ask({ producer: { ...story.PRODUCER, accessMode: 'Exclusive' } }, 'producerSuccess');
}
