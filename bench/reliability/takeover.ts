import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Client } from '../../client/index.js';
import { mapConcurrently } from '../../lib/runtime/async.js';
import { eventually } from '../../test/support/eventually.js';
import { readAll } from '../../test/support/messages.js';
import { pythonWithClient } from '../../test/support/python.js';
import { REGION, withCluster } from './with-cluster.js';

/** So that the next owner has a tail to recover, and producers' marks to rebuild. */
const SENDS_BEFORE_KILL = 5000;
/** Clients keep backing off if a connection did not last. */
const SETTLE_MS = 2000;
const CHECKED_TOPICS_MAX = 500;
/** A slow takeover is to give a figure, and not a failure. */
const SEND_TIMEOUT_MS = 300_000;

/** Has a producer on each topic. */
interface Sender {
  /** Sends 1 KiB messages to the topics in turn, and resolves when all have their receipts. */
  send(count: number): Promise<void>;
  close(): Promise<void>;
}

async function openTypeScriptSender(serviceUrl: string, topics: number): Promise<Sender> {
  const client = new Client({ serviceUrl });
  const names = Array.from({ length: topics }, (_, index) => `topic-${index}`);
  const producers = await mapConcurrently(names, 32, (topic) =>
    client.createProducer({ topic, sendTimeoutMs: SEND_TIMEOUT_MS }),
  );
  const data = Buffer.alloc(1024);
  return {
    async send(count): Promise<void> {
      await Promise.all(Array.from({ length: count }, async (_, index) => producers[index % topics]?.send({ data })));
    },
    close: () => client.close(),
  };
}

function openPythonSender(serviceUrl: string, topics: number): Sender {
  const script = fileURLToPath(new URL('sender.py', import.meta.url));
  const child = spawn(pythonWithClient(), [script, serviceUrl, String(topics)], { stdio: ['pipe', 'pipe', 'inherit'] });
  const ended = once(child, 'close');
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async send(count): Promise<void> {
      child.stdin.write(`${count}\n`);
      assert.equal((await answers.next()).value, 'Ok');
    },
    async close(): Promise<void> {
      child.stdin.end();
      await ended;
    },
  };
}

/** Reads back a sample of the topics. */
async function checkStored(serviceUrl: string, topics: number, rounds: number): Promise<void> {
  const client = new Client({ serviceUrl });
  const count = Math.min(topics, CHECKED_TOPICS_MAX);
  const indexes = Array.from({ length: count }, (_, at) => Math.floor((at * topics) / count));
  await mapConcurrently(indexes, 32, async (index) => {
    const sent = rounds * (2 + Math.ceil((SENDS_BEFORE_KILL - index) / topics));
    assert.equal((await readAll(client, `topic-${index}`)).length, sent, `topic-${index} lost or repeated a message`);
  }).finally(() => client.close());
}

/** From the SIGKILL of a broker that owns every topic, until a send made after it has its receipt on each. */
export function measureTakeover(run: {
  client: 'TypeScript' | 'Python';
  topics: number;
  isOwnerInUrl: boolean;
  rounds: number;
}): Promise<number[]> {
  return withCluster({ brokers: 2, bookies: 3 }, async (cluster) => {
    // A broker that joins takes no shards for a minute, so the one that runs alone gets them all.
    await cluster.kill(REGION, 'broker-2');
    const region = await cluster.openMetadata(REGION);
    await eventually(async () => {
      assert.equal((await region.nodes('broker').list()).length, 1);
    }).finally(() => region.store.close());
    const { serviceUrl } = cluster.region(REGION);
    await (await openTypeScriptSender(serviceUrl, run.topics)).close();
    await cluster.restartAndWait(REGION, 'broker-2');
    const open = run.client === 'Python' ? openPythonSender : openTypeScriptSender;
    const timesMs: number[] = [];
    for (let round = 0; round < run.rounds; round++) {
      const [owner, heir] = round % 2 === 0 ? ['broker-1', 'broker-2'] : ['broker-2', 'broker-1'];
      const heirUrl = cluster.process(REGION, heir).serviceUrl ?? assert.fail(`${heir} has no URL`);
      const sender = await open(run.isOwnerInUrl ? serviceUrl : heirUrl, run.topics);
      try {
        await sender.send(run.topics);
        await sleep(SETTLE_MS);
        await sender.send(SENDS_BEFORE_KILL);
        const killedAtMs = performance.now();
        await cluster.kill(REGION, owner);
        await sender.send(run.topics);
        timesMs.push(performance.now() - killedAtMs);
      } finally {
        await sender.close();
      }
      await cluster.restartAndWait(REGION, owner);
    }
    await checkStored(serviceUrl, run.topics, run.rounds);
    return timesMs;
  });
}
