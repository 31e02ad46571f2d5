import { hasCode } from '../../client/errors.js';
import type { OutgoingMessage, Producer } from '../../client/index.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { Recorder } from './history.js';
import { placeOf } from './payloads.js';
import type { Whereabouts } from './whereabouts.js';

const TICK_MS = 40;
/** Time lost beyond this is not made up for, so a starved machine gets less load. It also carries the links. */
const TICK_MS_MAX = 2 * TICK_MS;
const PENDING_MAX = 1000;

export class SendTally {
  sent = 0;
  receipted = 0;
  longestWaitMs = 0;
  /** On the clock of `performance.now`. */
  longestWaitBeganMs = 0;
  longestWaiter = 'no one';
}

export interface ProducerRole {
  readonly topic: string;
  readonly history: Recorder;
  readonly whereabouts: Whereabouts;
  readonly number: number;
  readonly compose: (sequence: number) => OutgoingMessage;
  /** As the zero-loss policy does while there is no peer. */
  readonly mayBeRefused?: boolean;
  readonly perSecond: number;
  readonly tally: SendTally;
  readonly fail: (problem: string) => void;
}

/** Sends numbered messages at a steady rate until the signal aborts, and then waits for their outcomes. */
export async function produceSteadily(producer: Producer, role: ProducerRole, signal: AbortSignal): Promise<void> {
  const { topic, history, whereabouts, number, tally } = role;
  const pending = new Set<Promise<void>>();
  const send = async (sequence: number) => {
    const sentAtMs = performance.now();
    const { stay } = whereabouts;
    history.record({ kind: 'sent', producer: number, sequence });
    tally.sent++;
    try {
      const id = await producer.send(role.compose(sequence));
      const kind = whereabouts.stay === stay ? 'receipted' : 'receiptedAfterMove';
      const where = { site: whereabouts.siteOf(id), consumer: whereabouts.stay };
      history.record({ kind, producer: number, sequence, place: placeOf(id), ...where });
      tally.receipted++;
    } catch (error) {
      if (!(role.mayBeRefused && hasCode(error, 'full'))) role.fail(`a send to ${topic} failed: ${messageOf(error)}`);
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
    const passedMs = Math.min(performance.now() - pausedAtMs, TICK_MS_MAX);
    due = Math.min(due + (role.perSecond * passedMs) / 1000, PENDING_MAX - pending.size);
    for (; due >= 1; due--) {
      const sending: Promise<void> = send(sequence++).finally(() => pending.delete(sending));
      pending.add(sending);
    }
  }
  await Promise.all(pending);
}
