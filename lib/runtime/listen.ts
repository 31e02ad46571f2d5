import { once } from 'node:events';
import { BlockList, isIPv6, type AddressInfo, type Server } from 'node:net';
import type { ListenerConfig } from './config.js';
import { messageOf, SetupError } from './errors.js';

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

export function isLoopback(host: string): boolean {
  return host === 'localhost' || loopback.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

export function joinAddress(host: string, port: number): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

export function splitAddress(address: string): { host: string; port: number } {
  const [, host, port] = /^\[?(.+?)\]?:(\d+)$/.exec(address) ?? [];
  if (host === undefined) throw new Error(`${address} is not a host and a port`);
  return { host, port: Number(port) };
}

export function checkListener({ host, advertisedHost = host, insecure }: ListenerConfig): void {
  if (!insecure && !isLoopback(host)) {
    throw new SetupError(`refusing to listen on ${host} without authentication: pass --insecure to allow it`);
  }
  if (advertisedHost === '0.0.0.0' || advertisedHost === '::') {
    throw new SetupError(`others cannot dial ${advertisedHost}: set --advertised-host to this machine's address`);
  }
}

/** With mutual TLS callers need a certificate, so the port may be on any host. `tlsFlag` begins the flags for it. */
export function checkServiceListener(config: ListenerConfig, hasTls: boolean, tlsFlag = 'internal-tls'): void {
  if (!hasTls && !config.insecure && !isLoopback(config.host)) {
    const remedy = `set --${tlsFlag}-cert, --${tlsFlag}-key and --${tlsFlag}-ca, or pass --insecure to allow it`;
    throw new SetupError(`refusing to listen on ${config.host} without mutual TLS: ${remedy}`);
  }
  checkListener({ ...config, insecure: true });
}

/** Resolves to the address that others should dial. Port 0 takes any free port. */
export async function listen(server: Server, config: ListenerConfig, port: number): Promise<string> {
  checkListener(config);
  const { host, advertisedHost = host } = config;
  try {
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  } catch (error) {
    const taken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const cause = taken ? 'the port is already in use' : messageOf(error);
    throw new SetupError(`cannot listen on ${joinAddress(host, port)}: ${cause}`);
  }
  return joinAddress(advertisedHost, (server.address() as AddressInfo).port);
}
