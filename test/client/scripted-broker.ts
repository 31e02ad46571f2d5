import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { Client, type ClientOptions } from '../../client/index.js';
import { decodeCommand, encodeCommand, type Command, type OutgoingCommand } from '../../lib/wire/commands.js';
import { FrameSplitter } from '../../lib/wire/frames.js';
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
  readonly #server = createServer((socket) => {
    this.#accept(socket);
  });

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
      reply({ lookupResponse: { requestId, outcome: 'connect', brokerUrl: this.url } });
    },
    producer: ({ body: { requestId, producerName }, reply }) => {
      reply({ producerSuccess: { requestId, producerName: producerName || 'generated' } });
    },
    subscribe: succeed,
    closeProducer: succeed,
    closeConsumer: succeed,
  };

  async start(): Promise<this> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = `pulsar://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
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

/** Call inside `describe`. What it starts is stopped after each test. */
export function useScriptedBrokers() {
  const brokers: ScriptedBroker[] = [];
  const clients: Client[] = [];
  afterEach(async () => {
    await Promise.all(clients.splice(0).map((client) => client.close()));
    for (const broker of brokers.splice(0)) broker.stop();
  });
  const startBroker = async () => {
    const broker = await new ScriptedBroker().start();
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
