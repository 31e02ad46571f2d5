import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { AskCall } from '../../lib/ledger/ask-call.js';
import { DataCall } from '../../lib/ledger/data-call.js';
import { frameHead, KINDS } from '../../lib/ledger/data-frames.js';
import { GrpcNetwork } from '../../lib/ledger/grpc-network.js';
import type { Answer } from '../../lib/ledger/network.js';
import { deferred } from '../../lib/runtime/async.js';
import { splitAddress } from '../../lib/runtime/listen.js';
import { Bookie } from '../../proto/bookie.js';
import type { BookieHandlers } from '../../proto/generated/geminga/Bookie.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import { serveQuestions, type Answerer } from '../../services/bookie/ask-stream.js';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import { serveBookie } from '../../services/bookie/listener.js';
import { eventually } from '../support/eventually.js';
import { blocks, TestBookie } from './harness.js';

const answerOf = <Reply>(ask: (answer: Answer<Reply>) => void) => new Promise<Reply | Error>(ask);
const readOf = (ledgerId: number, entry = 0) => ({
  ledgerId,
  firstEntry: entry,
  lastEntry: entry,
  bytesMax: 1,
  fence: false,
});
const failureOf = (outcome: unknown) => (outcome instanceof Error ? outcome.message : 'no failure');

describe("a bookie's Ask call", () => {
  const cleanUp: (() => unknown)[] = [];
  afterEach(async () => {
    for (const step of cleanUp.splice(0).reverse()) await step();
  });

  async function serve(answerer: Partial<Answerer>, timeoutMs?: number) {
    const served = { calls: 0 };
    const Ask: BookieHandlers['Ask'] = (call) => {
      served.calls++;
      serveQuestions(call, answerer as Answerer);
    };
    const listener = await serveBookie(bookieConfigSchema.parse({ dataDir: 'unused', port: 0 }), { Ask } as never);
    const { address } = listener;
    const asks = new AskCall((name, heard) => new DataCall(name, { bookie: 'any', address }, heard), timeoutMs);
    cleanUp.push(listener.close.bind(listener), asks.close.bind(asks));
    const read = (ledgerId: number) => answerOf<ReadReply>(asks.ask.bind(asks, 'read', readOf(ledgerId)) as never);
    return { served, address, read };
  }

  it('gives each of many questions its own answer', async () => {
    const bookie = await TestBookie.start();
    cleanUp.push(() => bookie.close());
    const stored = [...blocks(1, 20), ...blocks(1, 24, 500_000).slice(20)];
    await bookie.client.add(stored);
    const { id, address } = bookie.service;
    const [connection, stranger] = [
      new GrpcNetwork().connect(id, address),
      new GrpcNetwork().connect('other', address),
    ];
    cleanUp.push(connection.close.bind(connection), stranger.close.bind(stranger));
    const entries = [...Array.from({ length: 10_000 }, (_, index) => index % 20), 20, 21, 22, 23];
    const [refused, fenced, ...reads] = await Promise.all([
      answerOf<FenceReply>(connection.fence.bind(connection, 2 ** 53)),
      answerOf<FenceReply>(connection.fence.bind(connection, 1)),
      ...entries.map((entry) => answerOf<ReadReply>(connection.read.bind(connection, readOf(1, entry)))),
    ]);
    assert.match(failureOf(refused), /below 2\^53/);
    assert.deepEqual(fenced, { lastAddConfirmed: 22 });
    assert.deepEqual(
      reads.map((read) => (read as ReadReply).blocks),
      entries.map((entry) => stored[entry]),
    );
    assert.match(failureOf(await answerOf(stranger.fence.bind(stranger, 1))), /not "other"/);
    connection.close();
    assert.match(failureOf(await answerOf(connection.fence.bind(connection, 1))), /closed/);
  });

  it('times out one question while the others are answered', async () => {
    const never = deferred<ReadReply>().promise;
    const read: Answerer['read'] = async ({ ledgerId }) => (ledgerId === 1 ? never : { outcome: 'absent' });
    const asker = await serve({ read }, 2000);
    const slow = asker.read(1);
    assert.equal(failureOf(await asker.read(2)), 'no failure');
    assert.match(failureOf(await slow), /no answer in 2000 ms/);
    assert.equal(failureOf(await asker.read(2)), 'no failure');
    assert.equal(asker.served.calls, 1);
  });

  it('starts afresh after a silence', async () => {
    let isSilent = true;
    const asker = await serve({ read: async () => (isSilent ? deferred<ReadReply>().promise : {}) }, 500);
    assert.match(failureOf(await asker.read(1)), /no answer/);
    isSilent = false;
    await eventually(async () => {
      assert.equal(failureOf(await asker.read(1)), 'no failure');
    });
    assert(asker.served.calls > 1);
  });

  it('stops reading blocks for a client that does not take them', async () => {
    const reply = { outcome: 'found', blocks: Buffer.alloc(1 << 20) } as const;
    let readCount = 0;
    const { address, read } = await serve({
      read({ ledgerId }) {
        if (ledgerId === 1) readCount++;
        return Promise.resolve(reply);
      },
    });
    const deaf = connect(splitAddress(address)).on('error', () => undefined);
    cleanUp.push(deaf.destroy.bind(deaf));
    const questions = Array.from({ length: 1000 }, (_, id) => ({ id, read: readOf(1) }));
    deaf.write(frameHead(KINDS.Ask, Buffer.from('any')));
    deaf.write(frameHead(KINDS.message, Bookie.service.Ask.requestSerialize({ questions })));
    for (let round = 0; round < 100; round++) assert.equal(failureOf(await read(2)), 'no failure');
    assert(readCount >= 32 && readCount < 120, `it read ${readCount} blocks`);
  });
});
