import assert from 'node:assert/strict';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { Command } from '../../lib/wire/commands.js';
import { RawClient } from '../broker/raw-client.js';
import { Random } from '../simulator/world/random.js';
import { eventually } from '../support/eventually.js';
import { TestRegion, type TestBroker } from '../support/test-region.js';
import { FrameMaker, type FuzzFrame } from './fuzz-frames.js';

const CONNECTIONS_AT_ONCE = 6;
const BURSTS_MAX = 12;
const ROUNDS_FOR_EACH_TOPIC = 10;
const PATIENCE_MS = 30_000;
const HEAP_MEGABYTES_MAX = 300;
/** The caches of the broker and the bookie fill up within this. */
const BUFFER_MEGABYTES_MAX = 800;
/** What the broker logs when the fault is its own, or when one client has harmed others. */
const INTERNAL_FAULT = /request failed|unloading the topic|closing a producer/;

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

function megabytesInUse() {
  collectGarbage();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return { heap: Math.round(heapUsed / 2 ** 20), buffers: Math.round(arrayBuffers / 2 ** 20) };
}

interface Answer {
  requestId?: string;
  error?: string;
  message?: string;
  messageId?: { ledgerId: string } | null;
}

export interface FuzzReport {
  connections: number;
  closedByBroker: number;
  frames: number;
  /** By the type of command. */
  readonly answers: Record<string, number>;
  peakHeapMegabytes: number;
}

/** Sends made-up frames to a broker of its own, beside a well-behaved client. Anything but a clean refusal throws. */
export class FuzzRun {
  readonly report: FuzzReport = { connections: 0, closedByBroker: 0, frames: 0, answers: {}, peakHeapMegabytes: 0 };
  /** Earlier tests in the process have left their own. */
  readonly #atStart = megabytesInUse();
  readonly #vocabulary = { topics: [] as string[], stamps: [] as string[] };

  private constructor(
    private readonly seed: number,
    private readonly east: TestRegion,
    private readonly broker: TestBroker,
  ) {}

  static async perform(seed: number, goesOn: (round: number) => boolean): Promise<FuzzReport> {
    const east = await TestRegion.start();
    try {
      const run = new FuzzRun(seed, east, await east.startBroker());
      await run.#rounds(goesOn);
      return run.report;
    } finally {
      await east.stop();
    }
  }

  async #rounds(goesOn: (round: number) => boolean) {
    const client = this.east.client(this.broker);
    const topic = 'public/default/well-behaved';
    const consumer = await client.subscribe({ topic, subscription: 's' });
    const producer = await client.createProducer({ topic });
    for (let round = 0; goesOn(round); round++) {
      if (round % ROUNDS_FOR_EACH_TOPIC === 0) await this.#changeTopics(round / ROUNDS_FOR_EACH_TOPIC);
      const behave = async () => {
        await producer.send({ data: `round ${round}` });
        const message = await consumer.receive({ timeoutMs: PATIENCE_MS });
        assert.equal(message.data.toString(), `round ${round}`);
        await consumer.ack(message);
      };
      await Promise.all([behave(), ...Array.from({ length: CONNECTIONS_AT_ONCE }, () => this.#misbehave())]);
      const faults = this.east.logged.splice(0).filter((line) => INTERNAL_FAULT.test(line));
      assert.deepEqual(faults, [], `in round ${round}`);
    }
    this.#checkMemory();
  }

  /** The old ones are compacted, unloaded and loaded first, which reads what they have stored. */
  async #changeTopics(generation: number) {
    const { admin } = this.broker;
    for (const topic of this.#vocabulary.topics.slice(0, 2)) {
      const path = `persistent/public/default/${topic}`;
      await admin.write('PUT', `${path}/compaction`);
      await eventually(async () => {
        const { status, lastError } = await admin.get<{ status: string; lastError: string }>(`${path}/compaction`);
        assert.equal(status, 'SUCCESS', lastError);
      }, PATIENCE_MS);
      await admin.write('PUT', `${path}/unload`);
      await admin.get(`${path}/stats`);
      await admin.write('DELETE', `${path}?force=true`);
    }
    const topics = [`plain-${generation}`, `deduplicated-${generation}`];
    for (const topic of topics) await admin.write('PUT', `persistent/public/default/${topic}`);
    await admin.write('POST', `persistent/public/default/deduplicated-${generation}/deduplicationEnabled`, true);
    this.#vocabulary.topics = [...topics, ...topics, 'non-persistent://public/default/fleeting'];
    this.#checkMemory();
  }

  async #misbehave() {
    const number = this.report.connections++;
    const random = new Random(this.seed * 2 ** 24 + number);
    const maker = new FrameMaker(random, this.#vocabulary);
    const isGreeted = random.chance(0.97);
    const raw = await RawClient.open(this.broker.serviceUrl, isGreeted);
    let frames = isGreeted ? maker.attachments() : [maker.command('connect', 0.3)];
    try {
      for (let burst = 1; burst <= BURSTS_MAX && (await this.#exchange(raw, frames, random)); burst++) {
        frames =
          burst % 4 === 0 ? maker.attachments() : Array.from({ length: random.scaled(2, 30) }, () => maker.next());
      }
    } catch (cause) {
      const hex = frames.map(({ bytes }) => bytes.subarray(0, 300).toString('hex')).join('\n');
      throw new Error(`connection ${number} failed after these frames:\n${hex}`, { cause });
    } finally {
      raw.socket.destroy();
    }
  }

  /** Waits for an answer to every request, or for the connection to be closed. Resolves to whether it is still open. */
  async #exchange(raw: RawClient, frames: FuzzFrame[], random: Random): Promise<boolean> {
    const bytes = Buffer.concat(frames.map((frame) => frame.bytes));
    const cut = random.between(0, bytes.length);
    await new Promise((resolve) => raw.socket.write(bytes.subarray(0, cut), resolve));
    raw.socket.write(bytes.subarray(cut));
    this.report.frames += frames.length;
    const owed = new Set(['pong', ...frames.flatMap(({ requestId }) => (requestId ? [String(requestId)] : []))]);
    // The broker may be waiting for the rest of a frame, so only the end of the stream can be answered.
    const isBroken = frames.some(({ breaksFraming }) => breaksFraming);
    if (isBroken) raw.socket.end();
    else raw.write({ ping: {} });
    const faults: Answer[] = [];
    await eventually(() => {
      for (const command of raw.received.splice(0)) {
        const answer = this.#note(command);
        if (answer.error === 'UnknownError' && answer.message) faults.push(answer);
        owed.delete(answer.requestId ?? command.type);
      }
      assert(raw.socket.closed || (owed.size === 0 && !isBroken), `no answer to ${[...owed].join()}`);
    }, PATIENCE_MS);
    assert.deepEqual(faults, []);
    if (raw.socket.closed) this.report.closedByBroker++;
    return !raw.socket.closed;
  }

  #note(command: Command): Answer {
    const { answers } = this.report;
    answers[command.type] = (answers[command.type] ?? 0) + 1;
    const answer = command[command.type as keyof Command] as Answer;
    const stamp = answer.messageId?.ledgerId;
    const { stamps } = this.#vocabulary;
    if (stamp && !stamps.includes(stamp)) this.#vocabulary.stamps = [stamp, ...stamps.slice(0, 3)];
    return answer;
  }

  #checkMemory() {
    const now = megabytesInUse();
    const [heap, buffers] = [now.heap - this.#atStart.heap, now.buffers - this.#atStart.buffers];
    this.report.peakHeapMegabytes = Math.max(this.report.peakHeapMegabytes, heap);
    assert(heap < HEAP_MEGABYTES_MAX && buffers < BUFFER_MEGABYTES_MAX, `${heap} MB of heap, ${buffers} MB of buffers`);
  }
}
