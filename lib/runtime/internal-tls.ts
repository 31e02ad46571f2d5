import type { Socket } from 'node:net';
import type { ConnectionOptions, TLSSocket } from 'node:tls';
import type { ChannelCredentials } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { messageOf } from './errors.js';
import type { InternalTlsConfig } from './internal-tls-settings.js';
import { joinAddress, splitAddress } from './listen.js';
import { LiveTlsFiles } from './live-tls-files.js';
import { MutualTls, type Scrutiny } from './mutual-tls.js';
import { isServiceOf, servicesName } from './service-names.js';
import { SocketHook } from './socket-hook.js';
import { handshake } from './tls-connect.js';
import { mutualSource, namesIn, type TlsFiles, type TlsSource } from './tls-files.js';

/** Undefined if it is not set. */
export function internalSource(
  { internalTlsCert: cert, internalTlsKey: key, internalTlsCa: ca }: InternalTlsConfig,
  region: string,
): TlsSource | undefined {
  const faultOf: Scrutiny = (own) =>
    isServiceOf(own, region)
      ? undefined
      : `must have the DNS name ${servicesName(region)}, but has ${namesIn(own)}: make one with "geminga certs service"`;
  return mutualSource({ flag: 'internal-tls', cert, key, ca, faultOf });
}

/** Mutual TLS among the services of one region. Each end must show a certificate with the name of those services. */
export class InternalTls {
  readonly #tls: MutualTls;
  readonly #faultOf: Scrutiny;
  /** For a gRPC client. */
  readonly credentials: ChannelCredentials = new SocketHook(true, (socket) => {
    const address = joinAddress(socket.remoteAddress ?? '', socket.remotePort ?? 0);
    return this.#call(address, { socket }).secured;
  });

  private constructor(files: LiveTlsFiles, region: string, logger: Logger) {
    this.#faultOf = (certificate): string | undefined =>
      isServiceOf(certificate, region)
        ? undefined
        : `its certificate is not that of a service of ${region}: it lacks the DNS name ${servicesName(region)}`;
    this.#tls = new MutualTls(files, logger, this.#faultOf);
  }

  /** Undefined if it is not set. */
  static async open(
    config: InternalTlsConfig,
    region: string,
    logger: Logger,
    signal: AbortSignal,
  ): Promise<InternalTls | undefined> {
    const source = internalSource(config, region);
    return source && new InternalTls(await LiveTlsFiles.open(source, logger, signal), region, logger);
  }

  get files(): TlsFiles {
    return this.#tls.files.current;
  }

  guard(accept: (socket: TLSSocket) => void): (socket: Socket) => void {
    return this.#tls.guard(accept);
  }

  /** For a stream that is not gRPC. */
  connect(address: string): TLSSocket {
    const { socket } = this.#call(address, { ...splitAddress(address), ALPNProtocols: [] });
    // A write that is under way would take a failed handshake's error, and lose its cause.
    socket.cork();
    return socket.once('secureConnect', socket.uncork.bind(socket));
  }

  /** Logs the cause of a failure itself, since most callers just try again or try another. */
  #call(address: string, target: ConnectionOptions): { socket: TLSSocket; secured: Promise<Socket> } {
    const socket = this.#tls.connect(target, this.#faultOf);
    const warn = (cause: string): void => {
      this.#tls.warn('calling', `cannot call ${address}: ${cause}`);
    };
    let hasReachedHost = target.socket !== undefined;
    socket.once('connect', () => (hasReachedHost = true));
    const secured = handshake(socket);
    secured.catch((error: unknown) => {
      if (hasReachedHost && socket.errored) warn(messageOf(error));
    });
    // In TLS 1.3 the caller's side of the handshake is over before its certificate is judged.
    const noteHangUp = (): void => {
      if (socket.authorized && socket.bytesRead === 0) {
        warn("it hung up before it answered; if it does not trust this service's certificate, its log says so");
      }
    };
    socket.once('end', noteHangUp).once('error', noteHangUp);
    return { socket, secured };
  }
}
