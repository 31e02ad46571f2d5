import assert from 'node:assert/strict';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { pino } from 'pino';
import { blockAround, blockLastEntry, sealBlock, splitBlocks } from '../../lib/ledger/block.js';
import { EmbeddedStore } from '../../lib/metadata/embedded-store.js';
import { Region } from '../../lib/metadata/region.js';
import { stampName } from '../../lib/metadata/stamps.js';
import { deferred, type Deferred } from '../../lib/runtime/async.js';
import { dial, headers, unary } from '../../lib/runtime/grpc.js';
import { Bookie, BOOKIE_HEADER } from '../../proto/bookie.js';
import type { AddReply } from '../../proto/generated/geminga/AddReply.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequestInput } from '../../proto/generated/geminga/ReadRequest.js';
import { startBookie, type RunningBookie } from '../../services/bookie/bookie.js';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import { temporaryFolder } from '../support/folders.js';

/** The latest warnings and errors of every bookie. */
export const logged: string[] = [];
export const logger = pino({ level: 'warn' }, { write: (line) => logged.push(line) > 100 && logged.shift() });

/** The same arguments always give the same bytes. */
export function block(
  ledgerId: number,
  firstEntry: number,
  { entryCount = 1, bodyBytes = 60, text = '', mayUseReserve = false } = {},
) {
  const bytes = blockAround(Buffer.alloc(bodyBytes, `${text}<${ledgerId}/${firstEntry}>`));
  sealBlock(bytes, {
    ledgerId,
    firstEntry,
    entryCount,
    lastAddConfirmed: firstEntry - 1,
    ledgerBytes: 0,
    mayUseReserve,
  });
  return bytes;
}

export function blocks(ledgerId: number, count: number, bodyBytes = 60) {
  return Array.from({ length: count }, (_, entry) => block(ledgerId, entry, { bodyBytes }));
}

export function folderBytes(folder: string) {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return names.reduce((sum, name) => sum + statSync(path.join(folder, name)).size, 0);
}

export function flipBit(file: string, at: number) {
  const bytes = readFileSync(file);
  bytes.writeUInt8(bytes.readUInt8(at) ^ 4, at);
  writeFileSync(file, bytes);
}

export async function openRegion(folder = temporaryFolder()) {
  return Region.open(await EmbeddedStore.open(folder), 'east');
}

export async function createLedgers(region: Region, ledgerIds: number[]) {
  await region.store.transact({ puts: ledgerIds.map((id) => region.ledgers.put(stampName(id), { state: 'open' })) });
}

export async function deleteLedgers(region: Region, ledgerIds: number[]) {
  await region.store.transact({ deletes: ledgerIds.map((id) => region.ledgers.key(stampName(id))) });
}

export function start(region: Region, dataDir: string, settings = {}): Promise<RunningBookie> {
  const config = bookieConfigSchema.parse({ dataDir, port: 0, writeCacheMegabytes: 16, ...settings });
  return startBookie(config, { region, logger, crash: (cause) => assert.fail(cause) });
}

/** A writer's and a reader's side of the gRPC service. */
export class Connection {
  readonly #client;
  readonly #headers;
  readonly #stream;
  readonly #replies: Deferred<AddReply>[] = [];
  #failure: Error | undefined;

  constructor({ address, id }: { address: string; id: string }) {
    this.#client = dial(Bookie, address);
    this.#headers = headers({ [BOOKIE_HEADER]: id });
    this.#stream = this.#client.add(this.#headers);
    this.#stream.on('data', (reply: AddReply) => this.#replies.shift()?.resolve(reply));
    this.#stream.on('error', (error) => {
      this.#failure = error;
      for (const reply of this.#replies.splice(0)) reply.reject(error);
    });
  }

  /** Resolves to the refusals, each as "index reason". */
  async add(frame: Buffer[], recovery = false) {
    if (this.#failure) throw this.#failure;
    const reply = deferred<AddReply>();
    this.#replies.push(reply);
    this.#stream.write({ blocks: Buffer.concat(frame), recovery });
    return (await reply.promise).refusals.map(({ blockIndex, reason }) => `${blockIndex} ${reason}`);
  }

  read(ledgerId: number, firstEntry: number, rest: ReadRequestInput = {}) {
    const request = { ledgerId, firstEntry, lastEntry: 2 ** 32 - 1, bytesMax: 1 << 20, ...rest };
    return unary<ReadReply>((done) => this.#client.read(request, this.#headers, done));
  }

  async outcome(ledgerId: number, entry: number) {
    return (await this.read(ledgerId, entry)).outcome;
  }

  /** From entry 0 to the first that is absent. */
  async readAll(ledgerId: number) {
    const all: Buffer[] = [];
    for (let entry = 0; ;) {
      const reply = await this.read(ledgerId, entry);
      if (reply.outcome === 'absent') return all;
      assert.equal(reply.outcome, 'found');
      for (const found of splitBlocks(reply.blocks)) {
        all.push(found);
        entry = blockLastEntry(found) + 1;
      }
    }
  }

  async fence(ledgerId: number) {
    return (await unary<FenceReply>((done) => this.#client.fence({ ledgerId }, this.#headers, done))).lastAddConfirmed;
  }

  close() {
    this.#stream.cancel();
    this.#client.close();
  }
}

/** A bookie in this process, and a connection to it. Ledgers 1 to 9 exist. */
export class TestBookie {
  private constructor(
    public region: Region,
    readonly dataDir: string,
    private readonly settings: object,
    public service: RunningBookie,
    public client = new Connection(service),
  ) {}

  static async start(settings = {}) {
    const region = await openRegion();
    await createLedgers(region, [1, 2, 3, 4, 5, 6, 7, 8, 9]);
    const dataDir = path.join(temporaryFolder(), 'bookie');
    return new TestBookie(region, dataDir, settings, await start(region, dataDir, settings));
  }

  async stop() {
    this.client.close();
    await this.service.stop();
  }

  async restart() {
    await this.stop();
    this.service = await start(this.region, this.dataDir, this.settings);
    this.client = new Connection(this.service);
  }

  async close() {
    await this.stop();
    await this.region.store.close();
  }

  entryLogs() {
    const folder = path.join(this.dataDir, 'entry-logs');
    return readdirSync(folder).map((name) => path.join(folder, name));
  }
}
