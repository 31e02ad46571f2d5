import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { connect, createServer, type SecureContextOptions, type Server, type TLSSocket } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { pause } from './async.js';
import type { TlsConfig } from './config.js';
import { messageOf } from './errors.js';
import { isIssuedTo, namesIn, readTlsFiles, type TlsFiles } from './tls-files.js';

const RELOAD_MS = 2000;
const HANDSHAKE_TIMEOUT_MS = 10_000;
const WARNING_INTERVAL_MS = 10_000;
const ALPN = { ALPNProtocols: ['h2'] };

/** OpenSSL's message is a line of codes and source files. */
function reasonOf(error: unknown): string {
  const { code, reason } = error as { code?: string; reason?: string };
  if (code === 'ERR_SSL_WRONG_VERSION_NUMBER') return 'it does not use TLS';
  if (code === 'ERR_SSL_PEER_DID_NOT_RETURN_A_CERTIFICATE') return 'it has no certificate';
  return reason ?? messageOf(error);
}

/** TLS 1.3 for gRPC, in which both sides show a certificate. New connections use the files as they are now. */
export class MutualTls {
  readonly #servers: Server[] = [];
  #warnedAtMs = -Infinity;

  private constructor(
    private files: TlsFiles,
    private readonly logger: Logger,
  ) {}

  /** Undefined if TLS is not set. The certificate must be issued to `name`. */
  static async open(
    config: TlsConfig,
    name: string,
    logger: Logger,
    signal: AbortSignal,
  ): Promise<MutualTls | undefined> {
    const files = await readTlsFiles(config, name);
    const tls = files && new MutualTls(files, logger);
    if (tls) void tls.#keepReloading(() => readTlsFiles(config, name), signal);
    return tls;
  }

  /** Returns what takes a plain socket, and passes it on if the caller's certificate is from a trusted authority. */
  guard(accept: (socket: TLSSocket) => void): (socket: Socket) => void {
    // Node's own refusal would not say what is wrong with the certificate.
    const options = { requestCert: true, rejectUnauthorized: false, handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
    const server = createServer({ ...this.#context, ...ALPN, ...options }, (socket) => {
      const certificate = socket.on('error', () => undefined).getPeerX509Certificate();
      if (certificate && socket.authorized) {
        accept(socket);
        return;
      }
      const cause = certificate && `its certificate (${namesIn(certificate)}): ${String(socket.authorizationError)}`;
      this.#warn(`refused a caller at ${socket.remoteAddress ?? 'an unknown address'}: ${cause ?? 'no certificate'}`);
      socket.destroy();
    });
    server.on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
      // A balancer's health check just hangs up.
      if (error.code !== 'ECONNRESET') this.#warn(`refused a caller: ${reasonOf(error)}`);
      socket.destroy();
    });
    this.#servers.push(server);
    return (socket) => server.emit('connection', socket);
  }

  /** The server's certificate must be issued to `name`. `host` is only sent, for a balancer that routes by it. */
  async secure(plain: Socket, host: string, name: string): Promise<TLSSocket> {
    const socket = connect({
      ...this.#context,
      ...ALPN,
      ...(isIP(host) ? {} : { servername: host }),
      socket: plain,
      rejectUnauthorized: true,
      checkServerIdentity(_host, { raw }) {
        const certificate = new X509Certificate(raw);
        if (isIssuedTo(certificate, name)) return undefined;
        return new Error(`its certificate is not that of ${name}, but has ${namesIn(certificate)}`);
      },
    });
    socket.on('error', () => undefined);
    await once(socket, 'secureConnect').catch((error: unknown) => {
      throw new Error(`TLS failed: ${reasonOf(error)}`);
    });
    return socket;
  }

  get #context(): SecureContextOptions {
    return { ...this.files, minVersion: 'TLSv1.3' };
  }

  async #keepReloading(read: () => Promise<TlsFiles | undefined>, signal: AbortSignal): Promise<void> {
    for (;;) {
      await pause(RELOAD_MS, signal);
      if (signal.aborted) return;
      try {
        const files = await read();
        if (!files || isDeepStrictEqual(files, this.files)) continue;
        this.files = files;
        for (const server of this.#servers) server.setSecureContext(this.#context);
        this.logger.info('loaded new TLS files');
      } catch (error) {
        this.#warn(`still using the TLS files as they were last loaded: ${messageOf(error)}`);
      }
    }
  }

  /** Strangers can cause these at any rate. */
  #warn(message: string): void {
    if (performance.now() - this.#warnedAtMs < WARNING_INTERVAL_MS) return;
    this.#warnedAtMs = performance.now();
    this.logger.warn(message);
  }
}
