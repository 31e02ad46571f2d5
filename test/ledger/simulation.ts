import assert from 'node:assert/strict';
import { pino } from 'pino';
import { BlockRead } from '../../lib/ledger/block-read.js';
import { blockAround, blockBody } from '../../lib/ledger/block.js';
import { BookiePool } from '../../lib/ledger/bookie-pool.js';
import { ticksIn, type Clock, type Ticking } from '../../lib/ledger/clock.js';
import type { Environment, LedgerMetadata, StoredLedger } from '../../lib/ledger/environment.js';
import { LedgerError } from '../../lib/ledger/ledgers.js';
import type { AddStream, AddStreamListener, Answer, BookieConnection } from '../../lib/ledger/network.js';
import { ANYWHERE } from '../../lib/ledger/placement.js';
import { Recovery } from '../../lib/ledger/recovery.js';
import { Writer } from '../../lib/ledger/writer.js';
import type { TurnTask } from '../../lib/runtime/turn.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import { SimulatedBookie } from './simulated-bookie.js';

const logger = pino({ level: 'silent' });

export interface Message {
  readonly kind: 'add' | 'fence' | 'read' | 'metadata';
  readonly client: Client;
  /** A bookie, or "etcd". */
  readonly server: string;
  readonly isReply: boolean;
  /** The messages of one lane keep their order. */
  readonly lane?: object;
  deliver(): void;
  /** The client hears of a failure. A request may still arrive afterwards. */
  fail(): void;
}

export type Filter = (message: Message) => boolean;

/** Matches requests and their replies. */
export function at(kind: Message['kind'], ...servers: string[]): Filter {
  return (message) => message.kind === kind && servers.includes(message.server);
}

export function except(...servers: string[]): Filter {
  return (message) => !servers.includes(message.server);
}

export interface Writing {
  readonly ledgerId: number;
  readonly writer: Writer;
  readonly appended: Buffer[];
  readonly confirmed: Buffer[];
  failure?: LedgerError;
  closed?: StoredLedger | undefined;
  append(...texts: string[]): void;
}

export interface Pending<Value> {
  value?: Value;
  error?: LedgerError;
}

export function textsOf(blocks: readonly Buffer[] = []): string[] {
  return blocks.map((block) => blockBody(block).toString());
}

/** One process, running the real state machines. */
export class Client {
  readonly environment: Environment;
  readonly closedConnections: string[] = [];

  constructor(private readonly world: World) {
    const network = { connect: (bookie: string) => this.#connect(bookie) };
    const bookies = new BookiePool(world, network, logger, () => 0);
    this.environment = { clock: world, bookies, metadata: this.#metadata(), logger };
  }

  list(bookie: string, zone = ''): void {
    this.environment.bookies.list(bookie, { address: bookie, zone });
  }

  create(ensemble: string[], writeQuorum = 3, ackQuorum = 2): Writing {
    const ledgerId = this.world.records.size + 1;
    const fragments = [{ firstEntry: 0, ensemble }];
    const fields = {
      ...ANYWHERE,
      standIns: [],
      writeQuorum,
      ackQuorum,
      fragments,
      lastEntry: 0,
      sizeBytes: 0,
      referrer: '',
    };
    const writing: Writing = {
      ledgerId,
      appended: [],
      confirmed: [],
      writer: new Writer(this.environment, {
        ledgerId,
        stored: this.world.put(ledgerId, { state: 'open', ...fields }),
        listener: {
          confirmed(block) {
            assert.equal(writing.failure, undefined, 'nothing follows a failure');
            assert.equal(block, writing.appended[writing.confirmed.length], 'confirmations are in order');
            writing.confirmed.push(block);
          },
          failed(error) {
            assert.equal(writing.failure, undefined, 'a writer fails once');
            writing.failure = error;
          },
        },
        ended: (closed) => (writing.closed = closed),
      }),
      /** A block for each text, with an entry for each of its characters. */
      append(...texts) {
        for (const text of texts) {
          const block = blockAround(Buffer.from(text));
          writing.appended.push(block);
          writing.writer.append(block, text.length);
        }
      },
    };
    return writing;
  }

  recover({ ledgerId }: Writing): Pending<LedgerRecord> {
    const pending: Pending<LedgerRecord> = {};
    new Recovery(this.environment, ledgerId, (outcome) => {
      assert.deepEqual(pending, {}, 'a recovery ends once');
      if (outcome instanceof LedgerError) pending.error = outcome;
      else pending.value = outcome.value;
    }).start();
    return pending;
  }

  read(writing: Writing, firstEntry: number, lastEntry: number): Pending<Buffer[]> {
    const pending: Pending<Buffer[]> = {};
    const range = { firstEntry, lastEntry, bytesMax: 1 << 20 };
    new BlockRead(this.environment, writing.ledgerId, this.world.record(writing), range, (outcome) => {
      if (outcome instanceof LedgerError) pending.error = outcome;
      else pending.value = outcome;
    }).start();
    return pending;
  }

  #metadata(): LedgerMetadata {
    const { world } = this;
    return {
      read: (ledgerId, answer) => {
        this.#call('metadata', 'etcd', () => world.records.get(ledgerId), answer);
      },
      swap: (ledgerId, revision, next, answer) => {
        const swap = () => {
          const current = world.records.get(ledgerId);
          return current?.revision === revision ? world.put(ledgerId, next) : current;
        };
        this.#call('metadata', 'etcd', swap, answer);
      },
    };
  }

  #connect(name: string): BookieConnection {
    const bookie = this.world.bookie(name);
    return {
      openAdds: (listener) => this.#openAdds(name, listener),
      read: (request, answer) => {
        this.#call('read', name, () => bookie.read(request), answer);
      },
      fence: (ledgerId, answer) => {
        this.#call('fence', name, () => bookie.fence(ledgerId), answer);
      },
      list: () => assert.fail('no state machine lists a bookie'),
      close: () => this.closedConnections.push(name),
    };
  }

  #call<Reply>(kind: Message['kind'], server: string, serve: () => Reply, answer: Answer<Reply>): void {
    let isAnswered = false;
    const answerOnce = (reply: Reply | Error) => {
      if (isAnswered) return;
      isAnswered = true;
      answer(reply);
    };
    this.#exchange(kind, server, serve, answerOnce);
  }

  #openAdds(name: string, listener: AddStreamListener): AddStream {
    const lanes = { requests: {}, replies: {} };
    let isOver = false;
    return {
      send: (frame) => {
        const answer: Answer<ReturnType<SimulatedBookie['add']>> = (reply) => {
          if (isOver) return;
          isOver = reply instanceof Error;
          if (reply instanceof Error) listener.broke(reply);
          else listener.replied(reply, this.world.bookie(name).isReadOnly);
        };
        this.#exchange('add', name, () => this.world.bookie(name).add(frame), answer, lanes);
      },
      cancel: () => (isOver = true),
    };
  }

  #exchange<Reply>(
    kind: Message['kind'],
    server: string,
    serve: () => Reply,
    answer: Answer<Reply>,
    lanes?: { requests: object; replies: object },
  ): void {
    const fail = () => {
      answer(new Error(`${server} is unreachable`));
    };
    const common = { kind, client: this, server, fail };
    const deliver = () => {
      if (!this.world.isUp(server)) {
        fail();
        return;
      }
      const reply = serve();
      const deliverReply = () => {
        answer(reply);
      };
      this.world.messages.push({ ...common, isReply: true, lane: lanes?.replies, deliver: deliverReply });
    };
    this.world.messages.push({ ...common, isReply: false, lane: lanes?.requests, deliver });
  }
}

/** Bookies, a metadata store, a clock, and the messages on their way. Nothing moves until a test moves it. */
export class World implements Clock {
  readonly messages: Message[] = [];
  readonly records = new Map<number, StoredLedger>();
  readonly watched = new Set<Ticking>();
  isEtcdUp = true;
  readonly #bookies: Map<string, SimulatedBookie>;
  #tasks: TurnTask[] = [];
  #revision = 0;

  constructor(bookies: readonly string[]) {
    this.#bookies = new Map(bookies.map((name) => [name, new SimulatedBookie()]));
  }

  readonly atTurnEnd = (task: TurnTask): void => {
    this.#tasks.push(task);
  };

  watch(target: Ticking): void {
    this.watched.add(target);
  }

  unwatch(target: Ticking): void {
    this.watched.delete(target);
  }

  /** A client that has greeted the given bookies; by default, all. */
  client(bookies: readonly string[] = [...this.#bookies.keys()]): Client {
    const client = new Client(this);
    for (const name of bookies) client.list(name);
    this.run((message) => message.client === client);
    return client;
  }

  bookie(name: string): SimulatedBookie {
    return this.#bookies.get(name) ?? assert.fail(`no bookie ${name}`);
  }

  isUp(server: string): boolean {
    return server === 'etcd' ? this.isEtcdUp : this.bookie(server).isUp;
  }

  record({ ledgerId }: Writing): LedgerRecord {
    return this.records.get(ledgerId)?.value ?? assert.fail(`no ledger ${ledgerId}`);
  }

  /** As in "0:abc 4:abd". */
  fragments(writing: Writing): string {
    const { fragments } = this.record(writing);
    return fragments.map(({ firstEntry, ensemble }) => `${firstEntry}:${ensemble.toSorted().join('')}`).join(' ');
  }

  /** As in "abd". */
  holders({ ledgerId }: Writing, entry: number): string {
    return [...this.#bookies.keys()].filter((name) => this.bookie(name).blockAt(ledgerId, entry)).join('');
  }

  put(ledgerId: number, value: LedgerRecord): StoredLedger {
    assert.notEqual(this.records.get(ledgerId)?.value.state, 'closed', 'a closed ledger never changes');
    const stored = { value: structuredClone(value), revision: ++this.#revision };
    this.records.set(ledgerId, stored);
    return stored;
  }

  endTurn(): void {
    for (const task of this.#tasks) task.endTurn();
    this.#tasks = [];
  }

  /** The messages that nothing in their lane is ahead of. */
  deliverable(): Message[] {
    this.endTurn();
    const lanes = new Set<object>();
    return this.messages.filter(({ lane }) => !lane || (!lanes.has(lane) && lanes.add(lane)));
  }

  take(message: Message): Message {
    this.messages.splice(this.messages.indexOf(message), 1);
    return message;
  }

  /** Delivers matching messages, and those that they cause, until none is left. */
  run(filter: Filter = () => true): void {
    for (let next; (next = this.deliverable().find(filter));) this.take(next).deliver();
  }

  /** Loses the matching messages that are on their way, and tells their clients. */
  lose(filter: Filter): void {
    this.endTurn();
    for (const message of this.messages.filter(filter)) this.take(message).fail();
  }

  tick(): void {
    this.endTurn();
    for (const target of [...this.watched]) if (this.watched.has(target)) target.tick();
  }

  /** Lets time pass, while matching messages flow. */
  pass(durationMs: number, filter?: Filter): void {
    this.run(filter);
    for (let tick = 0; tick < ticksIn(durationMs); tick++) {
      this.tick();
      this.run(filter);
    }
  }
}

/** A writer on a, b and c, with an ack quorum of two. Each letter is a bookie. */
export function simulate(bookies = 'abc') {
  const world = new World(bookies.split(''));
  const client = world.client();
  return { world, client, ledger: client.create(['a', 'b', 'c']) };
}
