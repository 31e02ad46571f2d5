import { X509Certificate } from 'node:crypto';
import { isIP, type Socket } from 'node:net';
import {
  connect,
  createSecureContext,
  createServer,
  type ConnectionOptions,
  type SecureContext,
  type SecureContextOptions,
  type TLSSocket,
} from 'node:tls';
import type { Logger } from 'pino';
import type { TlsConfig } from './config.js';
import { LiveTlsFiles } from './live-tls-files.js';
import { handshake, HANDSHAKE_TIMEOUT_MS, HTTP2_ONLY, reasonOf } from './tls-connect.js';
import { isIssuedTo, isUsableFor, linkSource, namesIn } from './tls-files.js';

const WARNING_INTERVAL_MS = 10_000;

/** Why a certificate from a trusted authority is refused all the same. */
export type Scrutiny = (certificate: X509Certificate) => string | undefined;

/** A replicator's certificate serves both ends. That keeps out a role or a host that is named like a region. */
function faultOfReplicator(certificate: X509Certificate): string | undefined {
  if (!isUsableFor(certificate, 'serverAuth')) return "its certificate is a client's, not a replicator's";
  return isUsableFor(certificate, 'clientAuth') ? undefined : "its certificate is a server's, not a replicator's";
}

/** TLS 1.3 for gRPC, in which both sides show a certificate. New connections use the files as they are now. */
export class MutualTls {
  #context: SecureContext;
  readonly #warnedAtMs = { calling: -Infinity, called: -Infinity };

  constructor(
    readonly files: LiveTlsFiles,
    private readonly logger: Logger,
    private readonly faultOfCaller: Scrutiny,
  ) {
    this.#context = createSecureContext(this.#options);
    files.onChange(() => (this.#context = createSecureContext(this.#options)));
  }

  /** For the link between regions. Undefined if TLS is not set. The certificate must be issued to `name`. */
  static async open(
    config: TlsConfig,
    name: string,
    logger: Logger,
    signal: AbortSignal,
  ): Promise<MutualTls | undefined> {
    const source = linkSource(config, name);
    return source && new MutualTls(await LiveTlsFiles.open(source, logger, signal), logger, faultOfReplicator);
  }

  /** Returns what takes a plain socket, and passes it on if the caller's certificate is good. */
  guard(accept: (socket: TLSSocket) => void): (socket: Socket) => void {
    // Node's own refusal would not say what is wrong with the certificate.
    const options = { requestCert: true, rejectUnauthorized: false, handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
    const server = createServer({ ...this.#options, ...HTTP2_ONLY, ...options }, (socket) => {
      const fault = this.#faultOf(socket.on('error', () => undefined));
      if (!fault) {
        accept(socket);
        return;
      }
      this.warn('called', `refused a caller at ${socket.remoteAddress ?? 'an unknown address'}: ${fault}`);
      socket.destroy();
    });
    server.on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
      // A balancer's health check just hangs up.
      if (error.code !== 'ECONNRESET') this.warn('called', `refused a caller: ${reasonOf(error)}`);
      socket.destroy();
    });
    this.files.onChange(() => {
      server.setSecureContext(this.#options);
    });
    return (socket) => server.emit('connection', socket);
  }

  /** The server's certificate must be issued to `name`. `host` is only sent, for a balancer that routes by it. */
  secure(plain: Socket, host: string, name: string): Promise<Socket> {
    const faultOfServer: Scrutiny = (certificate) =>
      isIssuedTo(certificate, name)
        ? faultOfReplicator(certificate)
        : `its certificate is not that of ${name}, but has ${namesIn(certificate)}`;
    return handshake(this.connect({ socket: plain, ...(isIP(host) ? {} : { servername: host }) }, faultOfServer));
  }

  /** What is written to the socket leaves only once the server has passed. */
  connect(target: ConnectionOptions, faultOfServer: Scrutiny): TLSSocket {
    return connect({
      ...HTTP2_ONLY,
      ...target,
      secureContext: this.#context,
      rejectUnauthorized: true,
      checkServerIdentity(_host, { raw }) {
        const fault = faultOfServer(new X509Certificate(raw));
        return fault ? new Error(fault) : undefined;
      },
    });
  }

  /** Strangers and retries can cause these at any rate. */
  warn(side: 'calling' | 'called', message: string): void {
    if (performance.now() - this.#warnedAtMs[side] < WARNING_INTERVAL_MS) return;
    this.#warnedAtMs[side] = performance.now();
    this.logger.warn(message);
  }

  get #options(): SecureContextOptions {
    return { ...this.files.current, minVersion: 'TLSv1.3' };
  }

  #faultOf(caller: TLSSocket): string | undefined {
    const certificate = caller.getPeerX509Certificate();
    if (!certificate) return 'no certificate';
    if (caller.authorized) {
      const fault = this.faultOfCaller(certificate);
      return fault && `${fault} (${namesIn(certificate)})`;
    }
    const code = String(caller.authorizationError);
    const reason = reasonOf(code);
    return `its certificate (${namesIn(certificate)}): ${code}${reason === code ? '' : `: ${reason}`}`;
  }
}
