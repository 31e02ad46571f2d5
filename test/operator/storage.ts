import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { listSegments } from '../../lib/metadata/segments.js';
import { stampName } from '../../lib/metadata/stamps.js';
import type { BookieConfig } from '../../services/bookie/config.js';
import type { LossReport, StorageReport } from '../../services/broker/admin/storage-reports.js';
import type { BrokerConfig } from '../../services/broker/config.js';
import { flipBit } from '../bookie/harness.js';
import { eventually } from '../support/eventually.js';
import { runGeminga } from '../support/geminga.js';
import { receiveMany, sendAll } from '../support/messages.js';
import { TestRegion, type TestBookie, type TestBroker } from '../support/test-region.js';
import type { Client } from '../../client/index.js';

const QUICK_BOOKIE: Partial<BookieConfig> = { writeCacheMegabytes: 16, lostAfterSeconds: 1 };
export const THREE_COPIES = { copies: 3, ackCopies: 2 };

/** A region with a broker and a client, and what an operator, or bad luck, does to its storage. */
export class Storage {
  private constructor(
    readonly cluster: TestRegion,
    public broker: TestBroker,
    readonly client: Client,
    private readonly brokerSettings: Partial<BrokerConfig>,
  ) {}

  static async start(bookies: Partial<BookieConfig>[], brokerSettings: Partial<BrokerConfig> = {}, name = 'east') {
    const cluster = await TestRegion.start(name, undefined, { ...QUICK_BOOKIE, ...bookies[0] });
    for (const settings of bookies.slice(1)) await cluster.startBookie({ ...QUICK_BOOKIE, ...settings });
    const broker = await cluster.startBroker(brokerSettings);
    return new Storage(cluster, broker, cluster.client(broker), brokerSettings);
  }

  get admin() {
    return this.broker.admin;
  }

  get region() {
    return this.cluster.region;
  }

  bookie(index: number) {
    return this.cluster.bookies[index] ?? assert.fail(`there is no bookie ${index}`);
  }

  /** Returns once the broker knows of it. */
  async addBookie(settings: Partial<BookieConfig> = {}) {
    const bookie = await this.cluster.startBookie({ ...QUICK_BOOKIE, ...settings });
    await eventually(async () => {
      assert((await this.report()).bookies.some(({ id, state }) => id === bookie.id && state !== 'down'));
    });
    return bookie;
  }

  /** Returns once the broker knows that they have gone. */
  async stopBookies(...bookies: TestBookie[]) {
    await Promise.all(bookies.map((bookie) => bookie.stop()));
    await eventually(async () => {
      const running = (await this.report()).bookies.filter(({ state }) => state !== 'down');
      assert(!bookies.some((bookie) => running.some(({ id }) => id === bookie.id)));
    });
  }

  async wipe(...bookies: TestBookie[]) {
    await this.stopBookies(...bookies);
    for (const { dataDir } of bookies) rmSync(dataDir, { recursive: true });
  }

  async restartBroker(meanwhile?: () => Promise<unknown>) {
    const [port, adminPort] = [this.broker.serviceUrl, this.broker.adminUrl].map((url) => Number(new URL(url).port));
    await this.broker.stop();
    await meanwhile?.();
    this.broker = await this.cluster.startBroker({ ...this.brokerSettings, port, adminPort });
  }

  /** Connects the two regions, and lets tenant acme use both. */
  async pairWith(peer: Storage) {
    const [here, there] = [await this.cluster.startReplicator(), await peer.cluster.startReplicator()];
    await here.addPeer(peer.region.name, there.address);
    await there.addPeer(this.region.name, here.address);
    await this.admin.write('PUT', 'tenants/acme', { allowedClusters: [this.region.name, peer.region.name] });
  }

  /** Leaves every ledger as a broker's crash would. */
  async abandonLedgers() {
    const { shards, store } = this.region;
    await store.transact({ puts: (await shards.list()).map(({ name, value }) => shards.put(name, value)) });
  }

  run(words: string) {
    return runGeminga(['bookie', ...words.split(' '), '--admin-url', this.broker.adminUrl]);
  }

  /** What a command that must succeed prints. */
  async output(words: string) {
    const { status, stdout, stderr } = await this.run(words);
    assert.equal(status, 0, stderr);
    return stdout;
  }

  report() {
    return this.admin.get<StorageReport>('storage');
  }

  awaitFullStrength() {
    return eventually(async () => {
      const { belowFullStrength, troubled } = await this.report();
      assert.deepEqual({ belowFullStrength, troubled }, { belowFullStrength: 0, troubled: [] });
    }, 60_000);
  }

  /** Oldest first. */
  async ledgersOf(topicPath: string) {
    const topic = (await this.region.topics.get(topicPath)) ?? assert.fail(`${topicPath} does not exist`);
    const segments = await listSegments(this.region, topic.value.origin);
    return Promise.all(
      segments.map(async ({ value: { ledgerId } }) => {
        const row = await this.region.ledgers.get(stampName(ledgerId));
        return { ledgerId, ...(row ?? assert.fail()).value };
      }),
    );
  }

  async lastLedgerOf(topicPath: string) {
    return (await this.ledgersOf(topicPath)).at(-1) ?? assert.fail(`${topicPath} has no ledger`);
  }

  lossOf(ledgerId: number) {
    return this.admin.get<LossReport>(`storage/ledgers/${ledgerId}/loss`);
  }

  /** A block that has just reached the entry log is still served whole from memory. */
  async accept(ledgerId: number) {
    const { status, body } = await eventually(async () => {
      const answer = await this.admin.request('POST', `storage/ledgers/${ledgerId}/loss`);
      assert.notEqual(answer.status, 409, JSON.stringify(answer.body));
      return answer;
    });
    assert.equal(status, 200, JSON.stringify(body));
    return body as LossReport;
  }

  async subscribe(topic: string, subscription: string, acknowledged = 0) {
    const consumer = await this.client.subscribe({ topic, subscription, initialPosition: 'earliest' });
    for (const message of await receiveMany(consumer, acknowledged)) await consumer.ack(message);
    await consumer.close();
  }

  /** Each list of values is one batch. */
  async sendBlocks(topic: string, ...blocks: string[][]) {
    for (const values of blocks) await sendAll(this.client, topic, values, true);
  }
}

/** Resolves to the entry logs that hold the text, once one does. */
export function awaitFlush({ dataDir }: Pick<TestBookie, 'dataDir'>, text: string | Buffer) {
  const logs = path.join(dataDir, 'entry-logs');
  return eventually(() => {
    const files = readdirSync(logs).map((name) => path.join(logs, name));
    const holders = files.filter((file) => readFileSync(file).includes(text));
    assert(holders.length > 0, 'the block has not been flushed');
    return holders;
  });
}

/** Flips a bit in one byte of the text, wherever the bookie has stored it. */
export async function damage(bookie: Pick<TestBookie, 'dataDir'>, text: string | Buffer, byte = 0) {
  for (const file of await awaitFlush(bookie, text)) {
    for (let at; (at = readFileSync(file).indexOf(text)) >= 0;) flipBit(file, at + byte);
  }
}

/** The part of a one-entry block's header that holds its ledger id, first entry and entry count. */
export function headerOf(ledgerId: number, entry = 0) {
  const bytes = Buffer.alloc(16);
  bytes.writeBigUInt64LE(BigInt(ledgerId));
  bytes.writeUInt32LE(entry, 8);
  bytes.writeUInt32LE(1, 12);
  return bytes;
}
