import assert from 'node:assert/strict';
import type { Client } from '../../client/index.js';
import { payloadOf, RawClient } from '../broker/raw-client.js';
import type { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { readAll, sendAll } from '../support/messages.js';
import * as story from './story.js';

/** The URLs are the east's and the west's, and `admin` is the east's. */
export async function writeFailover(east: Client, west: Client, admin: Admin, serviceUrls: string[]) {
  const topic = story.RESENT;
  await admin.write('PUT', `persistent/${topic}`);
  for (const name of ['s', 'own']) await admin.write('PUT', `persistent/${topic}/subscription/${name}`);
  await admin.write('POST', `persistent/${topic}/subscription/own/replicatedSubscriptionStatus`, false);
  const payload = payloadOf(0, story.TWIN);
  for (const serviceUrl of serviceUrls) {
    const raw = await RawClient.producer(serviceUrl, topic);
    raw.send(0, payload);
    await raw.receipts(1);
    raw.socket.destroy();
  }
  const producer = await east.createProducer({ topic });
  await producer.send({ data: story.AT_HOME, replicateTo: [] });
  await producer.close();
  await eventually(async () => {
    assert.equal((await admin.internalStats(topic)).numberOfEntries, 3);
  });
  for (const client of [east, west]) await (await client.subscribe({ topic, subscription: 's' })).close();

  await sendAll(east, story.REBORN, ['before the deletion']);
  await eventually(async () => {
    assert.equal((await readAll(west, story.REBORN)).length, 1);
  });
  await admin.write('DELETE', `persistent/${story.REBORN}`);
  await sendAll(east, story.REBORN, [story.SECOND_LIFE]);
  await eventually(async () => {
    assert.deepEqual(await readAll(west, story.REBORN), [story.SECOND_LIFE]);
  });
}
