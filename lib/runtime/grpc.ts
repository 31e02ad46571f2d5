import type { Http2Server } from 'node:http2';
import { createServer, type Socket } from 'node:net';
import {
  credentials,
  Metadata,
  Server,
  ServerCredentials,
  status,
  type ChannelCredentials,
  type ChannelOptions,
  type handleUnaryCall,
  type requestCallback,
  type ServerUnaryCall,
  type ServiceError,
} from '@grpc/grpc-js';
import type { ListenerConfig } from './config.js';
import { messageOf } from './errors.js';
import type { InternalTls } from './internal-tls.js';
import { checkServiceListener, listen } from './listen.js';
import type { MutualTls } from './mutual-tls.js';

export const GRPC_MESSAGE_BYTES_MAX = 32 << 20;

export const channelOptions: ChannelOptions = {
  'grpc.max_receive_message_length': GRPC_MESSAGE_BYTES_MAX,
  'grpc.max_send_message_length': GRPC_MESSAGE_BYTES_MAX,
  'grpc-node.flow_control_window': 16 << 20,
  'grpc-node.max_session_memory': 1024,
  // A machine that loses power closes no socket.
  'grpc.keepalive_time_ms': 10_000,
  'grpc.keepalive_timeout_ms': 10_000,
  'grpc.initial_reconnect_backoff_ms': 100,
  'grpc.max_reconnect_backoff_ms': 1000,
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_channelz': 0,
  'grpc.enable_retries': 0,
  'grpc.service_config_disable_resolution': 1,
};

/** Thrown by a handler to choose its status code. Anything else becomes INTERNAL. */
export class RpcError extends Error {
  override readonly name = 'RpcError';
  constructor(
    readonly code: status,
    message: string,
  ) {
    super(message);
  }
}

export interface GrpcListener {
  readonly address: string;
  close(): void;
}

export interface GrpcListenerOptions {
  /** With it, callers need a certificate, and so the listener may be on any host. */
  readonly tls?: MutualTls | InternalTls | undefined;
  /** How the flags that turn `tls` on begin. */
  readonly tlsFlag?: string;
  /** What a caller may send in one round trip, on a stream and on a connection. HTTP/2's own is 64 KiB. */
  readonly windowBytes?: number;
  readonly overrides?: ChannelOptions;
  readonly onSocket?: (socket: Socket) => void;
  /** For a port that serves more than gRPC. It gets each connection, after any TLS, and passes on those that are. */
  readonly sort?: (socket: Socket, toGrpc: (socket: Socket) => void) => void;
}

/** grpc-js applies `flow_control_window` to clients only, and has no public way to its HTTP/2 server. */
function widenWindows(server: Server, windowBytes: number): void {
  for (const http2 of (server as unknown as { http2Servers: Map<Http2Server, unknown> }).http2Servers.keys()) {
    http2.updateSettings({ initialWindowSize: windowBytes });
    http2.on('session', (session) => {
      session.setLocalWindowSize(windowBytes);
    });
  }
}

export async function serveGrpc(
  config: ListenerConfig,
  port: number,
  addServices: (server: Server) => void,
  { tls, tlsFlag, windowBytes, overrides, onSocket, sort }: GrpcListenerOptions = {},
): Promise<GrpcListener> {
  checkServiceListener(config, tls !== undefined, tlsFlag);
  const server = new Server({ ...channelOptions, ...overrides });
  addServices(server);
  // Our own socket gives one way of reporting a taken port for every listener.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  if (windowBytes) widenWindows(server, windowBytes);
  const toGrpc = injector.injectConnection.bind(injector);
  const inject = (socket: Socket): void => {
    if (sort) sort(socket, toGrpc);
    else toGrpc(socket);
  };
  const accept = tls?.guard(inject) ?? inject;
  const sockets = new Set<Socket>();
  const socketServer = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    onSocket?.(socket);
    accept(socket);
  });
  const address = await listen(socketServer, tls ? { ...config, insecure: true } : config, port);
  return {
    address,
    close(): void {
      socketServer.close();
      server.forceShutdown();
      // With channelz off, that leaves the connections open.
      for (const socket of sockets) socket.destroy();
    },
  };
}

export function credentialsOf(tls: InternalTls | undefined): ChannelCredentials {
  return tls?.credentials ?? credentials.createInsecure();
}

/** Calls a service of this region. `tls` is that of the caller's `ServiceContext`. */
export function dial<Client>(
  Service: new (address: string, channelCredentials: ChannelCredentials, options: ChannelOptions) => Client,
  address: string,
  tls?: InternalTls,
): Client {
  return new Service(address, credentialsOf(tls), channelOptions);
}

export function headers(values: Record<string, string> = {}): Metadata {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(values)) metadata.set(name, value);
  return metadata;
}

export function headerOf(call: { metadata: Metadata }, name: string): string {
  return call.metadata.get(name)[0]?.toString() ?? '';
}

/** For example: `await unary<ReadReply>((done) => client.read(request, headers(), { deadline }, done))`. */
export function unary<Reply>(start: (done: requestCallback<Reply>) => unknown): Promise<Reply> {
  return new Promise((resolve, reject) => {
    start((error, reply) => {
      if (error) reject(error);
      else resolve(reply as Reply);
    });
  });
}

export function unaryHandler<Request, Reply>(
  handle: (request: Request, call: ServerUnaryCall<Request, Reply>) => Promise<Reply>,
): handleUnaryCall<Request, Reply> {
  return (call, done) => {
    // A refusal may be thrown before the handler has a promise to reject.
    new Promise<Reply>((resolve) => {
      resolve(handle(call.request, call));
    }).then(
      (reply) => {
        done(null, reply);
      },
      (error: unknown) => {
        done({ code: error instanceof RpcError ? error.code : status.INTERNAL, details: messageOf(error) });
      },
    );
  };
}

export function statusOf(error: unknown): status | undefined {
  return (error as Partial<ServiceError> | undefined)?.code;
}
