import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { SetupError } from '../../lib/runtime/errors.js';

export const LOOPBACK = '127.0.0.1';

// Below the ephemeral range, so that no outgoing connection takes the port of a process while it is down.
const FIRST_PORT = 10_240;
const END_PORT = 32_768;
const BLOCK_PORTS = 64;
const BLOCK_COUNT = (END_PORT - FIRST_PORT) / BLOCK_PORTS;

async function tryListen(port: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).listen({ host: LOOPBACK, port });
  try {
    await once(server, 'listening');
    return server;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return undefined;
    throw error;
  }
}

export async function isPortFree(port: number): Promise<boolean> {
  const server = await tryListen(port);
  if (server) await once(server.close(), 'close');
  return server !== undefined;
}

/**
 * Hands out ports from blocks that are wholly free. Listening on a block's first port keeps other claims out of it
 * until `release`; from then on, any one process that listens in the block does.
 */
export class PortClaim {
  readonly #guards: Server[] = [];
  #ports: number[] = [];

  /** `spokenFor` are ports that may be free now, but are not to be handed out. */
  constructor(private readonly spokenFor: readonly number[] = []) {}

  async take(): Promise<number> {
    for (;;) {
      const port = this.#ports.shift();
      if (port !== undefined) return port;
      this.#ports = await this.#claimBlock();
    }
  }

  release(): void {
    for (const guard of this.#guards.splice(0)) guard.close();
  }

  async #claimBlock(): Promise<number[]> {
    const firstBlock = randomInt(BLOCK_COUNT);
    for (let tried = 0; tried < BLOCK_COUNT; tried++) {
      const guardPort = FIRST_PORT + ((firstBlock + tried) % BLOCK_COUNT) * BLOCK_PORTS;
      const guard = await tryListen(guardPort);
      if (!guard) continue;
      const ports = Array.from({ length: BLOCK_PORTS - 1 }, (_, index) => guardPort + 1 + index);
      if (await this.#areFree(ports)) {
        this.#guards.push(guard);
        return ports;
      }
      guard.close();
    }
    throw new SetupError(`no ${BLOCK_PORTS} ports in a row are free between ${FIRST_PORT} and ${END_PORT}`);
  }

  async #areFree(ports: number[]): Promise<boolean> {
    for (const port of ports) if (this.spokenFor.includes(port) || !(await isPortFree(port))) return false;
    return true;
  }
}
