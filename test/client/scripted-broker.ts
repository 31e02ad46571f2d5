import { once } from 'node:events';
import { createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type TlsOptions } from 'node:tls';
import { draftOf, encodeEntry, type EntryHeader } from '../../client/entry-writer.js';
import { Client, type ClientOptions } from '../../client/index.js';
import { decodeCommand, encodeCommand, type Command, type OutgoingCommand } from '../../lib/wire/commands.js';
import { FrameSplitter } from '../../lib/wire/frames.js';
import type { DeliveryInput } from '../../proto/generated/pulsar/Delivery.js';
import type { Send } from '../../proto/generated/pulsar/Send.js';
import { eventually } from '../support/eventually.js';

type Kind = Exclude<keyof Command, 'type'>;

export interface Received<Body> {
  readonly body: Body;
  readonly payload: Buffer;
  readonly socket: Socket;
  readonly reply: (command: OutgoingCommand, payload?: Buffer) => void;
}

type Handlers = { [K in Kind]?: (received: Received<NonNullable<Command[K]>>) => void };

/** Answers the set-up commands by itself, and leaves the rest to the test. */
export class ScriptedBroker {
  url = '';
  readonly #sockets = new Set<Socket>();
  readonly #log: (Received<unknown> & { kind: string })[] = [];
  readonly #server: Server;

  readonly on: Handlers = {
    connect: ({ reply }) => {
      reply({ connected: { serverVersion: 'scripted', protocolVersion: 21 } });
    },
    ping: ({ reply }) => {
      reply({ pong: {} });
    },
    partitions: ({ body: { requestId }, reply }) => {
      reply({ partitionsResponse: { requestId, partitions: 0 } });
    },
    lookup: ({ body: { requestId }, reply }) => {
      reply({ lookupResponse: { requestId, outcome: 'connect', [this.tls ? 'brokerUrlTls' : 'brokerUrl']: this.url } });
    },
    producer: ({ body: { requestId, producerName }, reply }) => {
      reply({ producerSuccess: { requestId, producerName: producerName || 'generated' } });
    },
    subscribe: succeed,
    closeProducer: succeed,
    closeConsumer: succeed,
  };

  constructor(private readonly tls?: TlsOptions) {
    const accept = this.#accept.bind(this);
    this.#server = tls ? createTlsServer(tls, accept) : createServer(accept);
  }

  /** After a `stop`, it comes back on the same port. */
  async start(): Promise<this> {
    await once(this.#server.listen(Number(URL.parse(this.url)?.port ?? 0), '127.0.0.1'), 'listening');
    this.url = `pulsar${this.tls ? '+ssl' : ''}://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return this;
  }

  stop(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  all<K extends Kind>(kind: K) {
    return this.#log.filter((each) => each.kind === kind) as Received<NonNullable<Command[K]>>[];
  }

  /** Waits for the command of this kind with this index, counted from the start. */
  nth<K extends Kind>(kind: K, index: number) {
    return eventually(() => {
      const received = this.all(kind)[index];
      if (received === undefined) throw new Error(`${kind} ${index} has not come`);
      return received;
    });
  }

  #accept(socket: Socket): void {
    this.#sockets.add(socket);
    const reply = (command: OutgoingCommand, payload: Buffer = Buffer.alloc(0)) => {
      socket.write(Buffer.concat([encodeCommand(command, payload.length), payload]));
    };
    const splitter = new FrameSplitter({
      onFrame: (bytes, commandAt, payloadAt, end) => {
        const command = decodeCommand(bytes.subarray(commandAt, payloadAt));
        const kind = command.type as Kind;
        const received = { kind, body: command[kind], payload: bytes.subarray(payloadAt, end), socket, reply };
        this.#log.push(received);
        this.on[kind]?.(received as never);
      },
    });
    socket.on('error', () => undefined);
    socket.on('data', (chunk: Buffer) => {
      splitter.push(chunk);
    });
  }
}

function succeed({ body: { requestId }, reply }: Received<{ requestId: string }>): void {
  reply({ success: { requestId } });
}

/** Each letter is a message. */
export function deliver(
  { body: { consumerId }, reply }: Received<{ consumerId: string }>,
  entryId: number,
  letters: string | Buffer[],
  fields: DeliveryInput = {},
  header: Partial<EntryHeader> = {},
) {
  const drafts = Array.from<string | Buffer>(letters).map((data) => draftOf({ data }));
  const payload = encodeEntry(
    { producerName: 'p', sequenceId: 0n, publishTimeMs: 1, compression: 'none', ...header },
    drafts,
  );
  reply({ delivery: { consumerId, messageId: { ledgerId: 7, entryId }, ...fields } }, payload);
}

export function confirmAck({
  body: { consumerId, requestId },
  reply,
}: Received<{ consumerId: string; requestId: string }>) {
  reply({ ackResponse: { consumerId, requestId } });
}

export function confirmSend({ body: { producerId, sequenceId }, reply }: Received<Send>) {
  reply({ sendReceipt: { producerId, sequenceId, messageId: { ledgerId: '9007199254740993', entryId: sequenceId } } });
}

/** Call inside `describe`. What it starts is stopped after each test. */
export function useScriptedBrokers() {
  const brokers: ScriptedBroker[] = [];
  const clients: Client[] = [];
  afterEach(async () => {
    await Promise.all(clients.splice(0).map((client) => client.close()));
    for (const broker of brokers.splice(0)) broker.stop();
  });
  const startBroker = async (tls?: TlsOptions) => {
    const broker = await new ScriptedBroker(tls).start();
    brokers.push(broker);
    return broker;
  };
  const connect = (options: ClientOptions) => {
    const client = new Client(options);
    clients.push(client);
    return client;
  };
  const start = async (options: Partial<ClientOptions> = {}) => {
    const broker = await startBroker();
    return { broker, client: connect({ serviceUrl: broker.url, ...options }) };
  };
  return { startBroker, connect, start };
}
