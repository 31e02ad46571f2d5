import assert from 'node:assert/strict';
import type { Client, Consumer, Producer } from '../../client/index.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { ListPage } from '../../services/broker/console/answers.js';
import { RawClient } from '../../test/broker/raw-client.js';
import { eventually } from '../../test/support/eventually.js';
import { elapsedMs, judge } from '../../test/support/figures.js';
import { peakMegabytesDuring } from '../../test/support/memory.js';
import { REGION } from '../reliability/with-cluster.js';
import { createTopic, forEach, forEachIndex, SUBSCRIPTION, take, takeOnce } from './load.js';
import { BROKER, ROLES, seconds, type Rig } from './rig.js';
import { measureScrapes } from './scrapes.js';

const BROKER_MEGABYTES_MAX = 1024;
const RESTART_MS_MAX = 10_000;
const STATUS_MS = 30_000;
/** Of the active time, the last part. By default the topics with no clients are due to be unloaded before it. */
const STEADY_SHARE = 1 / 4;
const RESTART_PATIENCE_MS = 600_000;
const BEFORE_KILL = 'before the kill';

export type TopicSizes = Record<'topics' | 'active' | 'checked' | 'seconds', number>;

interface Active {
  readonly producer: Producer;
  readonly consumer: Consumer;
}

const nameOf = (index: number): string => `device-${String(index).padStart(7, '0')}`;
const perSecond = (count: number, timeMs: number): string => `${((1000 * count) / timeMs).toFixed(0)} a second`;

/** Never rejects: a failed scrape is not worth an hour's run. */
const statusOf = (rig: Rig): Promise<string> => readStatus(rig).catch(messageOf);

async function readStatus(rig: Rig): Promise<string> {
  const [broker, offloader, etcd] = await Promise.all([
    rig.metrics('broker'),
    rig.metrics('offloader'),
    rig.metrics('metadata'),
  ]);
  const megabytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(0)} MB`;
  const memory = await Promise.all(ROLES.map(async (role) => `${role} ${await rig.megabytes(role)}`));
  return [
    `${broker('pulsar_broker_topics_count')} loaded, in a heap of ${megabytes(broker('geminga_heap_used_bytes'))}`,
    `resident MB: ${memory.join(', ')}`,
    `etcd has ${etcd('etcd_debugging_mvcc_keys_total')} keys in ${megabytes(etcd('etcd_mvcc_db_total_size_in_bytes'))}` +
      `, of which ${megabytes(etcd('etcd_mvcc_db_total_size_in_use_in_bytes'))} in use`,
    `${offloader('geminga_offload_lag_ledgers', NaN)} ledgers to offload at the last count`,
  ].join('; ');
}

async function create(rig: Rig, client: Client, topics: number): Promise<void> {
  let [made, madeBefore] = [0, 0];
  const timer = setInterval(() => {
    const progress = `${made} topics, ${perSecond(made - madeBefore, STATUS_MS)}`;
    madeBefore = made;
    void statusOf(rig).then((status) => {
      console.log(`${progress}; ${status}`);
    });
  }, STATUS_MS);
  const timeMs = await elapsedMs(() =>
    forEachIndex(topics, (index) => createTopic(client, nameOf(index)).then(() => made++)),
  ).finally(() => {
    clearInterval(timer);
  });
  console.log(`Created ${topics} topics in ${seconds(timeMs)}, ${perSecond(topics, timeMs)}; ${await statusOf(rig)}`);
}

async function activate(client: Client, topics: readonly string[]): Promise<Active[]> {
  const active: Active[] = [];
  const timeMs = await elapsedMs(() =>
    forEach(topics, async (topic) => {
      const consumer = await client.subscribe({ topic, subscription: SUBSCRIPTION, type: 'Shared' });
      await take(consumer, [topic]);
      active.push({ consumer, producer: await client.createProducer({ topic }) });
    }),
  );
  console.log(`Gave ${topics.length} of them a producer and a consumer in ${seconds(timeMs)}`);
  return active;
}

/** A message through each in turn, round after round. */
async function keepActive(active: readonly Active[], durationMs: number): Promise<void> {
  const startMs = performance.now();
  let rounds = 0;
  while (performance.now() - startMs < durationMs) {
    const data = String(rounds++).padStart(256);
    await forEach(active, ({ producer, consumer }) => Promise.all([producer.send({ data }), take(consumer, [data])]));
  }
  const timeMs = performance.now() - startMs;
  console.log(`Messages through them for ${seconds(timeMs)}: ${perSecond(rounds * active.length, timeMs)}`);
}

async function list(rig: Rig, topics: number): Promise<void> {
  const pageMs = await elapsedMs(async () => {
    const after = `public/default/${nameOf(Math.floor(topics / 2) - 1)}`;
    const { rows } = await rig.admin.get<ListPage>(`console/list/public/default?after=${after}`);
    assert.equal(rows[0]?.key, `public/default/${nameOf(Math.floor(topics / 2))}`);
  });
  console.log(`A page from the middle of the console's list: ${seconds(pageMs)}`);
  const wholeMs = await elapsedMs(async () => {
    assert.equal((await rig.admin.get<string[]>('persistent/public/default')).length, topics);
  });
  console.log(`The admin API's whole list: ${seconds(wholeMs)}`);
}

/** What the Java client asks when it subscribes by a pattern. */
async function listByPattern(rig: Rig): Promise<void> {
  const raw = await RawClient.open(rig.serviceUrl);
  const getTopics = { requestId: 1, namespace: 'public/default', pattern: 'persistent://public/default/.*-0*1' };
  const timeMs = await elapsedMs(async () => {
    raw.write({ getTopics });
    await eventually(() => raw.received[0] ?? assert.fail('no list came'), RESTART_PATIENCE_MS);
    const { topics } = await raw.next('getTopicsResponse');
    assert.deepEqual(topics, [`persistent://public/default/${nameOf(1)}`]);
  }).finally(() => raw.socket.destroy());
  console.log(`The topics that match a pattern: ${seconds(timeMs)}`);
}

/** Each try has a new client, so that no back-off is timed. */
async function timeRestart(rig: Rig, what: string, start: () => Promise<void>): Promise<void> {
  const send = (client: Client): Promise<unknown> =>
    client.createProducer({ topic: nameOf(0) }).then((producer) => producer.send({ data: what }));
  const [timeMs, readyMs] = await Promise.all([
    elapsedMs(() => eventually(() => rig.withClient(send), RESTART_PATIENCE_MS)),
    elapsedMs(start),
  ]);
  console.log(`From the start of ${what}: the first send in ${seconds(timeMs)}, all ready in ${seconds(readyMs)}`);
  judge(`a restart of ${what} serves the first send within ${seconds(RESTART_MS_MAX)}`, timeMs <= RESTART_MS_MAX);
}

export async function measureTopics(rig: Rig, sizes: TopicSizes): Promise<void> {
  const { cluster } = rig;
  const names = Array.from({ length: sizes.topics }, (_, index) => nameOf(index));
  const active = spreadOver(names, sizes.active);
  const peaks: number[] = [];
  async function watch(phase: string, work: () => Promise<unknown>): Promise<void> {
    const peak = await peakMegabytesDuring(rig.brokerPid, work);
    console.log(`The broker's peak memory ${phase}: ${peak} MB`);
    peaks.push(peak);
  }

  await rig.withClient(async (client) => {
    await watch('while topics are created', () => create(rig, client, sizes.topics));
    let clients: Active[] = [];
    await watch('while the others are unloaded', async () => {
      clients = await activate(client, active);
      await keepActive(clients, 1000 * sizes.seconds * (1 - STEADY_SHARE));
    });
    await watch('when steady', () => keepActive(clients, 1000 * sizes.seconds * STEADY_SHARE));
    console.log(await statusOf(rig));
    await watch('while topics are listed', () =>
      list(rig, sizes.topics)
        .then(() => listByPattern(rig))
        .catch((error: unknown) => {
          judge(`topics can be listed: ${messageOf(error)}`, false);
        }),
    );
    await watch('while it is scraped', async () => {
      await measureScrapes(rig, await client.createProducer({ topic: 'paced' }));
    });
    await forEach(clients, ({ producer }) => producer.send({ data: BEFORE_KILL }));
    await cluster.kill(REGION, BROKER);
  });
  await timeRestart(rig, 'the killed broker', () => cluster.restartAndWait(REGION, BROKER));
  await watch('while the active topics are recovered', () =>
    rig.withClient((client) => forEach(active, (topic) => takeOnce(client, topic, BEFORE_KILL))),
  );
  console.log(`The ${active.length} active topics have their last message`);

  await cluster.down();
  await timeRestart(rig, 'the whole region', () => cluster.up());
  const activeSet = new Set(active);
  const idle = names.filter((name) => !activeSet.has(name));
  const checked = spreadOver(idle, sizes.checked);
  await watch('after the restart', () =>
    rig.withClient((client) => forEach(checked, (topic) => takeOnce(client, topic, topic))),
  );
  console.log(`${checked.length} of the ${idle.length} idle topics were read, and have their message`);
  console.log(await statusOf(rig));
  judge(`the broker stays under ${BROKER_MEGABYTES_MAX} MB`, Math.max(...peaks) < BROKER_MEGABYTES_MAX);
}

/** Evenly, from the first on. */
function spreadOver(names: readonly string[], countMax: number): string[] {
  const count = Math.min(countMax, names.length);
  return Array.from({ length: count }, (_, index) => names[Math.floor((index * names.length) / count)] ?? '');
}
