import type { Producer } from '../../client/index.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { HistoryFile } from './history.js';
import { payloadOf, placeOf } from './payloads.js';

const TICK_MS = 40;
const PENDING_MAX = 1000;

export interface SendTally {
  sent: number;
  receipted: number;
  longestWaitMs: number;
  /** On the clock of `performance.now`. */
  longestWaitBeganMs: number;
  longestWaiter: string;
}

export interface ProducerRole {
  readonly topic: string;
  readonly history: HistoryFile;
  readonly number: number;
  readonly perSecond: number;
  readonly tally: SendTally;
  readonly fail: (problem: string) => void;
}

/** Sends numbered messages at a steady rate until the signal aborts, and then waits for their outcomes. */
export async function produceSteadily(producer: Producer, role: ProducerRole, signal: AbortSignal): Promise<void> {
  const { topic, history, number, tally } = role;
  const pending = new Set<Promise<void>>();
  const send = async (sequence: number) => {
    const sentAtMs = performance.now();
    history.record({ kind: 'sent', producer: number, sequence });
    tally.sent++;
    try {
      const id = await producer.send({ data: payloadOf(topic, number, sequence) });
      history.record({ kind: 'receipted', producer: number, sequence, place: placeOf(id) });
      tally.receipted++;
    } catch (error) {
      role.fail(`a send to ${topic} failed: ${messageOf(error)}`);
    }
    const waitMs = performance.now() - sentAtMs;
    if (waitMs > tally.longestWaitMs) {
      const longestWaiter = `producer ${number} of ${topic}`;
      Object.assign(tally, { longestWaitMs: waitMs, longestWaitBeganMs: sentAtMs, longestWaiter });
    }
  };
  for (let sequence = 0, due = 0; !signal.aborted;) {
    const pausedAtMs = performance.now();
    await pause(TICK_MS, signal);
    due = Math.min(due + (role.perSecond * (performance.now() - pausedAtMs)) / 1000, PENDING_MAX - pending.size);
    for (; due >= 1; due--) {
      const sending: Promise<void> = send(sequence++).finally(() => pending.delete(sending));
      pending.add(sending);
    }
  }
  await Promise.all(pending);
}
