import assert from 'node:assert/strict';
import type { Client } from '../../client/index.js';
import type { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';

export const TABLE = 'public/default/t';

interface Served {
  readonly client: Client;
  readonly admin: Admin;
}

/** Each change is `key=value`, or `key=` for a tombstone. They go into a ledger of their own. */
export async function write({ client, admin }: Served, changes: string[], topic = TABLE) {
  const producer = await client.createProducer({ topic, batching: false });
  const pairs = changes.map((change) => change.split('='));
  const ids = await Promise.all(pairs.map(([key = '', value = '']) => producer.send({ key, data: value || null })));
  await producer.close();
  await admin.write('PUT', `persistent/${topic}/unload`);
  return ids;
}

/** Resolves to the id of the view's ledger. */
export async function compact({ admin }: Served, topic = TABLE) {
  await admin.write('PUT', `persistent/${topic}/compaction`);
  await eventually(async () => {
    assert.deepEqual(await admin.get(`persistent/${topic}/compaction`), { status: 'SUCCESS', lastError: '' });
  }, 120_000);
  return viewLedger(admin, topic);
}

export async function viewLedger(admin: Admin, topic = TABLE) {
  const stats = await admin.get<{ compactedLedger: { ledgerId: number } }>(`persistent/${topic}/internalStats`);
  return stats.compactedLedger.ledgerId;
}

export async function readCompacted(
  { client }: Served,
  topic = TABLE,
  options: Partial<Parameters<Client['createReader']>[0]> = {},
) {
  const reader = await client.createReader({ topic, start: 'earliest', readCompacted: true, ...options });
  const changes: string[] = [];
  for await (const { key = '', data } of reader.backlog()) changes.push(`${key}=${data.toString()}`);
  await reader.close();
  return changes;
}

/** Has retention remove all that it may, and waits until the topic holds this many entries. */
export async function trimTo({ admin }: Served, entryCount: number, topic = TABLE) {
  await admin.write('POST', `persistent/${topic}/retention`, { retentionTimeInMinutes: 0, retentionSizeInMB: 0 });
  await eventually(async () => {
    await admin.write('POST', `persistent/${topic}/trim`);
    const { ledgers } = await admin.internalStats(topic);
    assert.equal(
      ledgers.reduce((count, { entries }) => count + entries, 0),
      entryCount,
    );
  });
  await admin.write('DELETE', `persistent/${topic}/retention`);
}
