import type { Kernel, Process } from './kernel.js';
import type { Random } from './random.js';

/** Carries messages between hosts. A cut link holds them until it is mended, as TCP does by retransmitting. */
export class Network {
  /** The share of messages that are held up, and for how long at most. Later ones overtake them. */
  lateShare = 0;
  lateMsMax = 1;
  readonly connections = new Set<Connection>();
  readonly #cutUntilMs = new Map<string, Map<string, number>>();
  readonly #isolatedUntilMs = new Map<string, number>();

  constructor(
    readonly kernel: Kernel,
    private readonly random: Random,
  ) {}

  /** In one direction only. */
  cut(from: string, to: string, durationMs: number): void {
    const cuts = this.#cutUntilMs.get(from) ?? new Map<string, number>();
    this.#cutUntilMs.set(from, cuts.set(to, Math.max(cuts.get(to) ?? 0, this.kernel.nowMs + durationMs)));
  }

  isolate(host: string, durationMs: number): void {
    this.#isolatedUntilMs.set(host, Math.max(this.#isolatedUntilMs.get(host) ?? 0, this.kernel.nowMs + durationMs));
  }

  canTalk(one: string, other: string): boolean {
    return Math.max(this.#openAtMs(one, other), this.#openAtMs(other, one)) === this.kernel.nowMs;
  }

  /** When a message that is sent now would arrive. */
  arrivalMs(from: string, to: string): number {
    const { random } = this;
    const latencyMs = random.chance(this.lateShare) ? random.scaled(2, this.lateMsMax) : random.between(1, 2);
    return this.#openAtMs(from, to) + latencyMs;
  }

  send(from: Process, to: Process, action: () => void): void {
    if (from.isAlive) this.kernel.at(to, this.arrivalMs(from.host, to.host), action);
  }

  #openAtMs(from: string, to: string): number {
    return Math.max(
      this.kernel.nowMs,
      this.#cutUntilMs.get(from)?.get(to) ?? 0,
      this.#isolatedUntilMs.get(from) ?? 0,
      this.#isolatedUntilMs.get(to) ?? 0,
    );
  }
}

/** Messages in one direction, which keep their order. */
export class Pipe {
  readonly #queue: (() => void)[] = [];
  #lastArrivalMs = 0;

  constructor(
    private readonly network: Network,
    readonly from: Process,
    readonly to: Process,
  ) {}

  send(action: () => void, notBeforeMs = 0): void {
    if (this.from.isAlive) this.sendForHost(action, notBeforeMs);
  }

  /** For what the operating system says on behalf of a process, even a dead one. */
  sendForHost(action: () => void, notBeforeMs = 0): void {
    const { network, from, to } = this;
    this.#lastArrivalMs = Math.max(this.#lastArrivalMs, notBeforeMs, network.arrivalMs(from.host, to.host));
    this.#queue.push(action);
    network.kernel.at(to, this.#lastArrivalMs, this.#deliver);
  }

  readonly #deliver = () => this.#queue.shift()?.();
}

/** One end of a connection. */
export class Socket {
  isOpen = true;
  /** Called when the other end, or the network, has closed the connection. */
  onClose: () => void = () => undefined;
  peer: Socket = this;

  constructor(readonly pipe: Pipe) {}

  /** The action runs in the other process, unless that has closed its end. */
  send(action: () => void, notBeforeMs = 0): void {
    if (!this.isOpen) return;
    this.pipe.send(() => {
      if (this.peer.isOpen) action();
    }, notBeforeMs);
  }

  /** What was sent before still arrives. */
  readonly close = (): void => {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.pipe.from.onDeath.delete(this.close);
    this.pipe.sendForHost(this.peer.drop);
  };

  readonly drop = (): void => {
    if (!this.isOpen) return;
    this.close();
    this.onClose();
  };
}

export class Connection {
  readonly client: Socket;
  readonly server: Socket;

  constructor(
    private readonly network: Network,
    client: Process,
    server: Process,
  ) {
    this.client = new Socket(new Pipe(network, client, server));
    this.server = new Socket(new Pipe(network, server, client));
    this.client.peer = this.server;
    this.server.peer = this.client;
    for (const socket of [this.client, this.server]) {
      if (socket.pipe.from.isAlive) socket.pipe.from.onDeath.add(socket.close);
      else socket.close();
    }
    network.connections.add(this);
  }

  /** What is on its way to the chosen end is lost. */
  reset(end: 'client' | 'server'): void {
    this.network.kernel.after(this[end].pipe.from, 0, this[end].drop);
  }
}
