import type { Socket } from 'node:net';
import { callOf } from '../../lib/ledger/data-frames.js';
import type { ListenerConfig } from '../../lib/runtime/config.js';
import { serveGrpc, type GrpcListener } from '../../lib/runtime/grpc.js';
import type { InternalTls } from '../../lib/runtime/internal-tls.js';
import { Bookie } from '../../proto/bookie.js';
import type { BookieHandlers } from '../../proto/generated/geminga/Bookie.js';
import { ServedCall } from './served-call.js';

/** With HTTP/2's own 64 KiB the largest entry takes 80 round trips, and a broker gives up on it after 5 s of them. */
const WINDOW_BYTES = 1 << 20;
const FIRST_BYTE_MS_MAX = 10_000;

/** One port for gRPC and for data streams, with the same handlers behind both. */
export function serveBookie(
  config: ListenerConfig & { port: number },
  handlers: BookieHandlers,
  tls?: InternalTls,
): Promise<GrpcListener> {
  function sort(socket: Socket, toGrpc: (socket: Socket) => void): void {
    const timer = setTimeout(() => socket.destroy(), FIRST_BYTE_MS_MAX).unref();
    socket.on('error', () => undefined);
    socket.once('close', () => {
      clearTimeout(timer);
    });
    socket.once('data', (firstBytes: Buffer) => {
      clearTimeout(timer);
      const name = callOf(firstBytes[0]);
      if (name) {
        new ServedCall(name, socket, firstBytes, handlers[name] as unknown as (call: ServedCall) => void);
      } else {
        socket.pause().unshift(firstBytes);
        toGrpc(socket);
      }
    });
  }
  return serveGrpc(
    config,
    config.port,
    (server) => {
      server.addService(Bookie.service, handlers);
    },
    { tls, windowBytes: WINDOW_BYTES, sort },
  );
}
