import assert from 'node:assert/strict';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { etcdCommand, isEtcdHealthy, loopbackUrl, type EtcdMember } from '../../cli/local/etcd.js';
import { LOOPBACK, PortClaim } from '../../cli/local/ports.js';
import { startChild, type Child } from './child.js';
import { etcdBinary } from './etcd-sources.js';
import { eventually } from './eventually.js';
import { temporaryFolder } from './folders.js';

export class TestMember {
  readonly dataDir = temporaryFolder();
  readonly endpoint: string;
  command: string[] = [];
  #child: Child | undefined;

  constructor(readonly ports: EtcdMember) {
    this.endpoint = loopbackUrl(ports.clientPort);
  }

  start(): void {
    const [program = '', ...args] = this.command;
    if (!this.#child?.isRunning) this.#child = startChild(program, args);
  }

  async kill(): Promise<void> {
    await this.#child?.stop();
  }

  async wipe(): Promise<void> {
    await this.kill();
    rmSync(this.dataDir, { recursive: true, force: true });
  }

  signal(signal: 'SIGSTOP' | 'SIGCONT'): void {
    if (this.#child?.isRunning && this.#child.pid) process.kill(this.#child.pid, signal);
  }

  async isLeader(): Promise<boolean> {
    const response = await fetch(`${this.endpoint}/metrics`);
    return /^etcd_server_is_leader 1$/m.test(await response.text());
  }
}

/** A real etcd whose members can be killed, frozen, and cut off from each other while clients still reach them. */
export class EtcdCluster {
  readonly members: TestMember[] = [];
  readonly #relays: Server[] = [];
  /** Each connection between members, and its two ends. */
  readonly #links = new Map<Socket, (TestMember | undefined)[]>();
  readonly #claim = new PortClaim();
  #cutOff: TestMember | undefined;

  static async start(count = 3): Promise<EtcdCluster> {
    const cluster = new EtcdCluster();
    const { members } = cluster;
    const take = () => cluster.#claim.take();
    while (members.length < count) members.push(new TestMember({ clientPort: await take(), peerPort: await take() }));
    const everyone = members.map(({ ports }) => ports);
    for (const member of members) {
      const hiddenPort = await take();
      member.command = etcdCommand(await etcdBinary(), member.dataDir, member.ports, everyone).map((word) =>
        word.startsWith('--listen-peer-urls=') ? `--listen-peer-urls=${loopbackUrl(hiddenPort)}` : word,
      );
      await cluster.#relay(member, hiddenPort);
    }
    await cluster.heal();
    return cluster;
  }

  get endpoints(): string[] {
    return this.members.map(({ endpoint }) => endpoint);
  }

  /** The leader first. */
  byRank(): Promise<TestMember[]> {
    return eventually(async () => {
      const leads = await Promise.all(this.members.map((member) => member.isLeader()));
      const leader = this.members[leads.indexOf(true)] ?? assert.fail('etcd has no leader');
      return [leader, ...this.members.filter((member) => member !== leader)];
    });
  }

  cutOff(member: TestMember): void {
    this.#cutOff = member;
    for (const [socket, ends] of this.#links) if (ends.includes(member)) socket.destroy();
  }

  /** Starts, thaws and reconnects every member, and resolves once all are healthy. */
  async heal(): Promise<void> {
    this.#cutOff = undefined;
    for (const member of this.members) {
      member.start();
      member.signal('SIGCONT');
    }
    await eventually(async () => {
      for (const { endpoint } of this.members) assert(await isEtcdHealthy(endpoint), `${endpoint} is not healthy`);
    });
  }

  async stop(): Promise<void> {
    await Promise.all(this.members.map((member) => member.kill()));
    for (const relay of this.#relays) relay.close();
    for (const socket of this.#links.keys()) socket.destroy();
    this.#claim.release();
  }

  async #relay(callee: TestMember, hiddenPort: number): Promise<void> {
    const relay = createServer({ noDelay: true }, (socket) => {
      const ends: (TestMember | undefined)[] = [callee];
      const onward = connect({ host: LOOPBACK, port: hiddenPort, noDelay: true });
      this.#links.set(socket, ends);
      for (const [one, other] of [
        [socket, onward],
        [onward, socket],
      ] as const) {
        one.on('error', () => undefined).on('close', () => other.destroy());
      }
      socket.on('close', () => this.#links.delete(socket));
      socket.on('data', (bytes) => {
        // A member's requests name its own address.
        const port = Number(/^x-peerurls: .*:(\d+)/im.exec(bytes.toString('latin1'))?.[1]);
        ends[1] ??= this.members.find(({ ports }) => ports.peerPort === port);
        if (this.#cutOff && ends.includes(this.#cutOff)) socket.destroy();
        else onward.write(bytes);
      });
      onward.pipe(socket);
    });
    this.#relays.push(relay);
    await once(relay.listen({ host: LOOPBACK, port: callee.ports.peerPort }), 'listening');
  }
}
