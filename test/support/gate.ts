import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** A TCP proxy on loopback that a test can shut, or point elsewhere. */
export class Gate {
  isShut = false;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ noDelay: true }, (near) => {
    if (this.isShut) {
      near.destroy();
      return;
    }
    const far = connect({ host: '127.0.0.1', port: Number(this.target().split(':').at(-1)), noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      this.#sockets.add(from);
      from.pipe(to);
      from.on('error', () => undefined);
      from.once('close', () => {
        this.#sockets.delete(from);
        to.destroy();
      });
    }
  });

  private constructor(private readonly target: () => string) {}

  /** `target` gives the address for each new connection. */
  static async open(target: () => string): Promise<Gate> {
    const gate = new Gate(target);
    await once(gate.#server.listen(0, '127.0.0.1'), 'listening');
    return gate;
  }

  get address(): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  shut(): void {
    this.isShut = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  close(): void {
    this.shut();
    this.#server.close();
  }
}
