import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** Far more than a round trip holds at any rate that one machine reaches. */
const HELD_BYTES_MAX = 128 << 20;

/** One direction of one connection. `null` stands for its end. */
class Wire {
  readonly #held: { dueMs: number; chunk: Buffer | null }[] = [];
  #heldBytes = 0;
  #freeAtMs = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly gate: Gate,
    private readonly from: Socket,
    private readonly to: Socket,
  ) {
    from.on('data', (chunk: Buffer) => {
      this.#hold(chunk);
    });
    from.once('close', () => {
      this.#hold(null);
    });
    to.on('drain', () => {
      this.deliver();
    });
  }

  deliver(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.gate.isBlackHoled) return;
    this.to.cork();
    for (let next = this.#held[0]; next && !this.to.writableNeedDrain; next = this.#held[0]) {
      const waitMs = next.dueMs - performance.now();
      if (waitMs > 0) {
        this.#timer = setTimeout(this.deliver.bind(this), Math.ceil(waitMs)).unref();
        break;
      }
      this.#held.shift();
      this.#heldBytes -= next.chunk?.length ?? 0;
      if (next.chunk) this.to.write(next.chunk);
      else this.to.destroySoon();
    }
    this.to.uncork();
    if (this.#heldBytes < HELD_BYTES_MAX) this.from.resume();
  }

  #hold(chunk: Buffer | null): void {
    const bytes = chunk?.length ?? 0;
    this.gate.carriedBytes += bytes;
    this.#freeAtMs = Math.max(this.#freeAtMs, performance.now()) + (1000 * bytes) / this.gate.bytesPerSecond;
    this.#held.push({ dueMs: this.#freeAtMs + this.gate.roundTripMs / 2, chunk });
    if ((this.#heldBytes += bytes) >= HELD_BYTES_MAX) this.from.pause();
    if (!this.#timer) this.deliver();
  }
}

/** A TCP proxy on loopback that stands for a wide-area network. With several targets, it is a balancer too. */
export class Gate {
  /** Half of it is added in each direction. It may be changed at any time. */
  roundTripMs = 0;
  /** For each direction of each connection. What comes faster is queued. */
  bytesPerSecond = Infinity;
  /** In both directions together. */
  carriedBytes = 0;
  isShut = false;
  isBlackHoled = false;
  readonly #sockets = new Set<Socket>();
  readonly #wires = new Set<Wire>();
  readonly #server = createServer({ noDelay: true }, (near) => {
    this.#accept(near);
  });
  #connections = 0;

  private constructor(private readonly targets: () => string | string[]) {}

  /** Each new connection goes to the next of the `host:port`s that `targets` then gives. */
  static async open(targets: () => string | string[]): Promise<Gate> {
    const gate = new Gate(targets);
    await once(gate.#server.listen(0, '127.0.0.1'), 'listening');
    return gate;
  }

  get address(): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Ends every connection, and each new one. */
  shut(): void {
    this.isShut = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Nothing passes, not even a close. Open connections go on after `heal`. One that is made meanwhile never does. */
  blackHole(): void {
    this.isBlackHoled = true;
  }

  heal(): void {
    this.isShut = this.isBlackHoled = false;
    for (const wire of this.#wires) wire.deliver();
  }

  close(): void {
    this.shut();
    this.#server.close();
  }

  #accept(near: Socket): void {
    this.#keep(near);
    const targets = this.isShut || this.isBlackHoled ? [] : [this.targets()].flat();
    const target = targets[this.#connections++ % targets.length];
    if (!target) {
      if (this.isBlackHoled) near.resume();
      else near.destroy();
      return;
    }
    const far = connect({ host: '127.0.0.1', port: Number(target.split(':').at(-1)), noDelay: true });
    this.#keep(far);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      const wire = new Wire(this, from, to);
      this.#wires.add(wire);
      to.once('close', () => this.#wires.delete(wire));
    }
  }

  #keep(socket: Socket): void {
    this.#sockets.add(socket);
    socket.on('error', () => undefined).once('close', () => this.#sockets.delete(socket));
  }
}
