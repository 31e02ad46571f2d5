import { Bookie } from '../../proto/bookie.js';
import type { Answer as Answered } from '../../proto/generated/geminga/Answer.js';
import type { Question, QuestionInput } from '../../proto/generated/geminga/Question.js';
import { toError } from '../runtime/errors.js';
import { TurnBatch } from '../runtime/turn.js';
import type { DataCall, OpenCall } from './data-call.js';
import { frameHead, KINDS } from './data-frames.js';
import type { Answer } from './network.js';

export const CALL_TIMEOUT_MS = 10_000;
export const CLOSED = 'the connection is closed';
const QUESTIONS_PER_MESSAGE_MAX = 1024;

type Kind = 'read' | 'fence';

interface Pending {
  readonly deadlineMs: number;
  readonly settle: (outcome: Answered | Error) => void;
}

/** A bookie's Ask call, opened when it is needed. A turn's questions go in one message. */
export class AskCall {
  /** Oldest first. */
  readonly #pending = new Map<number, Pending>();
  readonly #gathered = new TurnBatch<QuestionInput & { id: number }>(this.#send.bind(this));
  #stream: DataCall | undefined;
  #nextId = 0;
  #heardAtMs = 0;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(
    private readonly open: OpenCall,
    private readonly timeoutMs = CALL_TIMEOUT_MS,
  ) {}

  ask<Asked extends Kind>(kind: Asked, request: Question[Asked], answer: Answer<NonNullable<Answered[Asked]>>): void {
    if (this.#isClosed) {
      process.nextTick(answer, new Error(CLOSED));
      return;
    }
    const id = (this.#nextId = (this.#nextId + 1) >>> 0);
    const settle = (outcome: Answered | Error): void => {
      answer(outcome instanceof Error ? outcome : (outcome[kind] ?? new Error(outcome.failure)));
    };
    this.#pending.set(id, { deadlineMs: performance.now() + this.timeoutMs, settle });
    this.#gathered.add({ id, [kind]: request });
    this.#timer ??= setTimeout(this.#expire.bind(this), this.timeoutMs);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#reset(new Error(CLOSED));
  }

  #send(gathered: (QuestionInput & { id: number })[]): void {
    const questions = gathered.filter(({ id }) => this.#pending.has(id));
    try {
      while (questions.length > 0) {
        const message = Bookie.service.Ask.requestSerialize({
          questions: questions.splice(0, QUESTIONS_PER_MESSAGE_MAX),
        });
        this.#stream ??= this.open('Ask', { received: this.#received.bind(this), broke: this.#reset.bind(this) });
        this.#stream.write([frameHead(KINDS.message, message)]);
      }
    } catch (error) {
      this.#reset(toError(error));
    }
  }

  #received(message: Buffer, blocks: Buffer): void {
    this.#heardAtMs = performance.now();
    // Small answers share a copy, so that none of them is a view of a buffer that another's reader may return.
    const answers = this.#stream?.decode(Bookie.service.Ask.responseDeserialize, Buffer.from(message))?.answers ?? [];
    if (blocks.length > 0 && answers[0]?.read) answers[0].read.blocks = blocks;
    for (const answered of answers) this.#take(answered.id)?.settle(answered);
  }

  #take(id: number): Pending | undefined {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    return pending;
  }

  #expire(): void {
    const nowMs = performance.now();
    const error = new Error(`no answer in ${this.timeoutMs} ms`);
    for (const [id, { deadlineMs }] of this.#pending) {
      if (deadlineMs > nowMs) break;
      // Questions must not pile up for a bookie that is frozen.
      if (this.#heardAtMs < deadlineMs - this.timeoutMs) this.#reset(error);
      else this.#take(id)?.settle(error);
    }
    const [oldest] = this.#pending.values();
    this.#timer = oldest && setTimeout(this.#expire.bind(this), oldest.deadlineMs - nowMs);
  }

  #reset(cause: Error): void {
    const stream = this.#stream;
    this.#stream = undefined;
    stream?.cancel();
    for (const { settle } of this.#pending.values()) process.nextTick(settle, cause);
    this.#pending.clear();
  }
}
