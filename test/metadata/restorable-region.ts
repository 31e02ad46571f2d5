import assert from 'node:assert/strict';
import { readdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import { pino } from 'pino';
import { Client } from '../../client/index.js';
import { GrpcNetwork } from '../../lib/ledger/grpc-network.js';
import { backUp } from '../../lib/metadata/backup.js';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { Region } from '../../lib/metadata/region.js';
import { Restoration } from '../../lib/metadata/restoration.js';
import { rebuild, restore } from '../../lib/metadata/restore.js';
import type { ServiceContext } from '../../lib/runtime/service.js';
import type { ListReply } from '../../proto/generated/geminga/ListReply.js';
import { startBookie, type RunningBookie } from '../../services/bookie/bookie.js';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import { startBroker } from '../../services/broker/broker.js';
import { brokerConfigSchema } from '../../services/broker/config.js';
import { offloaderConfigSchema, type OffloaderConfig } from '../../services/offloader/config.js';
import { startOffloader } from '../../services/offloader/offloader.js';
import { replicatorConfigSchema } from '../../services/replicator/config.js';
import { startReplicator } from '../../services/replicator/replicator.js';
import { Admin } from '../support/admin.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { receiveMany, sendAll } from '../support/messages.js';

export const TOPIC = 'public/default/t';

/** A region in this process, whose metadata can be lost while its bookies' folders and its bucket stay. */
export class RestorableRegion {
  readonly folder = temporaryFolder();
  readonly bucketDir = path.join(this.folder, 'bucket');
  readonly logged: string[] = [];
  bucket: Partial<OffloaderConfig> = { bucketDir: this.bucketDir };
  store!: EmbeddedStore;
  region!: Region;
  admin!: Admin;
  client!: Client;
  readonly #running = new Set<() => Promise<void>>();
  readonly #file = path.join(this.folder, 'backup');

  private constructor(
    readonly name: string,
    private readonly copies: number,
  ) {}

  static async open(name = 'east', copies = 1): Promise<RestorableRegion> {
    const opened = new RestorableRegion(name, copies);
    opened.store = await EmbeddedStore.open(path.join(opened.folder, 'metadata'));
    opened.region = await Region.open(opened.store, name);
    return opened;
  }

  get context(): ServiceContext {
    const write = (line: string) => {
      this.logged.push((JSON.parse(line) as { msg: string }).msg);
      if (process.env.GEMINGA_LOG_LEVEL) process.stderr.write(line);
    };
    const crash = (cause: Error) => {
      process.nextTick(() => assert.fail(cause));
    };
    return { region: this.region, logger: pino({ level: 'warn' }, { write }), crash };
  }

  async startBookie(name = 'a'): Promise<RunningBookie> {
    const config = bookieConfigSchema.parse({ port: 0, dataDir: path.join(this.folder, `bookie-${name}`) });
    return this.#keep(await startBookie(config, this.context));
  }

  async startOffloader() {
    const config = offloaderConfigSchema.parse({ port: 0, ...this.bucket });
    return this.#keep(await startOffloader(config, this.context));
  }

  async startBroker(context = this.context) {
    const quorums = { copies: this.copies, ackCopies: Math.min(2, this.copies) };
    const config = brokerConfigSchema.parse({ port: 0, adminPort: 0, grpcPort: 0, ...quorums });
    const broker = this.#keep(await startBroker(config, context));
    this.admin = new Admin(broker.adminUrl);
    const client = (this.client = new Client({ serviceUrl: broker.serviceUrl }));
    this.#keep({ stop: () => client.close() });
    return broker;
  }

  async startReplicator() {
    return this.#keep(await startReplicator(replicatorConfigSchema.parse({ port: 0 }), this.context));
  }

  async startAll(bookies = ['a']): Promise<void> {
    for (const name of bookies) await this.startBookie(name);
    await this.startOffloader();
    await this.startBroker();
  }

  async backUp(): Promise<void> {
    await backUp(this.store, this.name, this.#file);
  }

  /** Stops every service, and puts the backup in an empty store. */
  async loseAndRestore(): Promise<void> {
    await this.stop();
    rmSync(path.join(this.folder, 'metadata'), { recursive: true });
    this.store = await EmbeddedStore.open(path.join(this.folder, 'metadata'));
    await restore(this.store, this.name, this.#file, { force: false });
    this.region = await Region.open(this.store, this.name);
  }

  /** Stops every service, and starts from an empty store and no backup. */
  async loseAndRebuild({ isStandalone = false } = {}): Promise<void> {
    await this.stop();
    rmSync(path.join(this.folder, 'metadata'), { recursive: true });
    this.store = await EmbeddedStore.open(path.join(this.folder, 'metadata'));
    await rebuild(this.store, this.name, this.region.identity, { force: false, isStandalone });
    this.region = await Region.open(this.store, this.name);
  }

  /** Stops every service, and puts the backup in place of what the store holds. */
  async restoreOver(): Promise<void> {
    await this.stop();
    this.store = await EmbeddedStore.open(path.join(this.folder, 'metadata'));
    await restore(this.store, this.name, this.#file, { force: true });
    this.region = await Region.open(this.store, this.name);
  }

  logs(pattern: RegExp): Promise<void> {
    return eventually(() => {
      assert.match(this.logged.join('\n'), pattern);
    });
  }

  unload(topic = TOPIC): Promise<void> {
    return this.admin.write('PUT', `persistent/${topic}/unload`);
  }

  /** Each call makes a ledger. */
  async sendSealed(values: string[], topic = TOPIC) {
    const ids = await sendAll(this.client, topic, values);
    await this.unload(topic);
    return ids;
  }

  async ackFirst(count: number): Promise<void> {
    const options = { topic: TOPIC, subscription: 's', type: 'Shared', initialPosition: 'earliest' } as const;
    const consumer = await this.client.subscribe(options);
    await Promise.all((await receiveMany(consumer, count)).map((message) => consumer.ack(message)));
    await consumer.close();
  }

  allDropped(): Promise<void> {
    return eventually(async () => {
      assert.deepEqual(await this.region.segments.list(), []);
    });
  }

  objects(suffix: string): string[] {
    return readdirSync(this.bucketDir, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith(suffix));
  }

  /** The ledgers on the running bookies. */
  async heldLedgers(): Promise<number[]> {
    const ids = new Set<number>();
    for (const { name, value } of await this.region.nodes('bookie').list()) {
      const connection = new GrpcNetwork().connect(name, value.address);
      const reply = await new Promise<ListReply | Error>((resolve) => {
        connection.list({ ledgerIds: [], after: 0 }, resolve);
      });
      connection.close();
      if (reply instanceof Error) throw reply;
      for (const { ledgerId } of reply.holdings) ids.add(ledgerId);
    }
    return [...ids];
  }

  async notes(): Promise<string[]> {
    return (await new Restoration(this.region).notes.list()).map(({ value }) => value.text);
  }

  async stop(): Promise<void> {
    for (const stop of [...this.#running].reverse()) await stop();
    await this.store.close();
  }

  #keep<Service extends { stop(): Promise<void> }>(service: Service): Service {
    const stop = async () => {
      if (this.#running.delete(stop)) await service.stop();
    };
    this.#running.add(stop);
    return { ...service, stop };
  }
}
