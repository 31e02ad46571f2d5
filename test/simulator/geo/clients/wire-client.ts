import type { TopicName } from '../../../../lib/log/names.js';
import {
  decodeCommand,
  encodeCommand,
  PROTOCOL_VERSION,
  type Command,
  type OutgoingCommand,
} from '../../../../lib/wire/commands.js';
import { FrameSplitter } from '../../../../lib/wire/frames.js';
import { Process, type Task } from '../../world/kernel.js';
import type { TcpSocket } from '../../world/tcp.js';
import type { World } from '../../world/world.js';
import type { Globe } from '../globe.js';
import type { GeoRegion } from '../region.js';

const CONNECT = encodeCommand({ connect: { clientVersion: 'simulator', protocolVersion: PROTOCOL_VERSION } });
const FAILURES_BEFORE_FAILOVER = 4;

/** A producer or a consumer that speaks Pulsar's protocol, and keeps its state when its service URL changes. */
export abstract class WireClient {
  readonly process: Process;
  /** Where it is connected, or was last. */
  region: GeoRegion;
  isAttached = false;
  protected readonly world: World;
  protected mayFailOver = true;
  #regionName: string;
  #socket: TcpSocket | undefined;
  #address = '';
  #deadline: Task | undefined;
  #failures = 0;
  #nextRequestId = 1;
  readonly #requests = new Map<number, (answer: Command) => void>();

  constructor(
    private readonly globe: Globe,
    readonly topic: TopicName,
    readonly name: string,
    region = globe.world.random.pick(globe.living),
  ) {
    this.world = globe.world;
    this.process = new Process(name);
    this.region = region;
    this.#regionName = region.name;
    this.switchTo(region.name);
  }

  switchTo(regionName: string, delayMs = 0): void {
    this.later(delayMs, () => {
      this.#regionName = regionName;
      this.#failures = 0;
      this.#start();
    });
  }

  /** Until the next switch. */
  leave(): void {
    this.later(0, () => {
      this.#hangUp();
      this.expectWithin(undefined);
    });
  }

  /** Asks for the producer or the consumer, at the topic's owner. */
  protected abstract attach(): void;

  protected abstract onCommand(command: Command, payload: Buffer): void;

  protected onDetached?(): void;

  protected later(delayMs: number, action: () => void): Task {
    return this.world.kernel.after(this.process, delayMs, action);
  }

  protected write(command: OutgoingCommand, payload?: Buffer): void {
    const frame = encodeCommand(command, payload?.length);
    this.#socket?.write(payload ? Buffer.concat([frame, payload]) : frame);
  }

  /** The answer, if one comes, may be a refusal. */
  protected ask(command: (requestId: number) => OutgoingCommand, onAnswer: (answer: Command) => void): void {
    const requestId = this.#nextRequestId++;
    this.#requests.set(requestId, onAnswer);
    this.write(command(requestId));
  }

  protected askToAttach(command: (requestId: number) => OutgoingCommand, onAttached: (answer: Command) => void): void {
    this.ask(command, (answer) => {
      if (answer.error) {
        this.#retry(answer.error.message);
        return;
      }
      this.world.trace(`is attached at ${this.#address}`);
      this.isAttached = true;
      this.#failures = 0;
      this.expectWithin(undefined);
      onAttached(answer);
    });
  }

  /** Starts again if this much time passes before the next call. */
  protected expectWithin(delayMs: number | undefined, action = this.#retry.bind(this, 'no answer')): void {
    if (this.#deadline) this.#deadline.isCancelled = true;
    if (delayMs !== undefined) this.#deadline = this.later(delayMs, action);
  }

  #retry(cause: string): void {
    const { random } = this.world;
    this.world.trace(`starts again: ${cause}`);
    this.#hangUp();
    if (++this.#failures >= FAILURES_BEFORE_FAILOVER && this.mayFailOver && random.chance(0.5)) {
      this.#regionName = random.pick(this.globe.living).name;
    }
    this.expectWithin(Math.min(1500, random.between(20, 100) * 2 ** this.#failures), this.#start.bind(this));
  }

  #start(): void {
    this.#hangUp();
    this.region = this.globe.region(this.#regionName);
    if (this.#dial(this.world.random.pick(this.region.brokers).address)) this.#lookUp();
  }

  #lookUp(): void {
    this.expectWithin(this.world.random.between(3000, 7000));
    this.ask(
      (requestId) => ({ lookup: { topic: this.topic.full, requestId } }),
      ({ lookupResponse }) => {
        const address = lookupResponse?.brokerUrl.slice('pulsar://'.length);
        if (!address) this.#retry(lookupResponse?.message ?? '');
        else if (address === this.#address || this.#dial(address)) this.attach();
      },
    );
  }

  #dial(address: string): boolean {
    this.#hangUp();
    this.#address = address;
    const socket = (this.#socket = this.world.tcp.tryConnect(address));
    if (!socket) {
      this.#retry(`nothing listens at ${address}`);
      return false;
    }
    const splitter = new FrameSplitter({
      onFrame: (bytes, commandAt, payloadAt, end) => {
        if (socket !== this.#socket) return;
        this.#receive(decodeCommand(bytes.subarray(commandAt, payloadAt)), bytes.subarray(payloadAt, end));
      },
    });
    socket.on('data', splitter.push.bind(splitter));
    socket.on('error', () => undefined);
    socket.on('close', () => {
      if (socket === this.#socket) this.#retry('the connection was closed');
    });
    socket.write(CONNECT);
    return true;
  }

  #receive(command: Command, payload: Buffer): void {
    const { lookupResponse, success, producerSuccess, ackResponse, error } = command;
    const requestId = Number((lookupResponse ?? success ?? producerSuccess ?? ackResponse ?? error)?.requestId);
    const onAnswer = this.#requests.get(requestId);
    if (onAnswer) {
      this.#requests.delete(requestId);
      onAnswer(command);
    } else if (command.ping) {
      this.write({ pong: {} });
    } else if (command.closeProducer ?? command.closeConsumer) {
      this.world.trace('is closed by the broker');
      this.#detach();
      this.expectWithin(this.world.random.between(20, 100), this.#lookUp.bind(this));
    } else if (this.isAttached) {
      this.onCommand(command, payload);
    }
  }

  #detach(): void {
    if (!this.isAttached) return;
    this.isAttached = false;
    this.onDetached?.();
  }

  #hangUp(): void {
    this.#socket?.destroy();
    this.#socket = undefined;
    this.#requests.clear();
    this.#detach();
  }
}
