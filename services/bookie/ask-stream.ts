import type { ServerDuplexStream } from '@grpc/grpc-js';
import pLimit from 'p-limit';
import { messageOf } from '../../lib/runtime/errors.js';
import { returnBuffer } from '../../lib/runtime/spare-buffers.js';
import { TurnBatch } from '../../lib/runtime/turn.js';
import type { AnswerInput } from '../../proto/generated/geminga/Answer.js';
import type { AnswersInput } from '../../proto/generated/geminga/Answers.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { FenceRequest } from '../../proto/generated/geminga/FenceRequest.js';
import type { Question } from '../../proto/generated/geminga/Question.js';
import type { Questions } from '../../proto/generated/geminga/Questions.js';
import type { ReadReplyInput } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../proto/generated/geminga/ReadRequest.js';

/** Each counts until its answer is written, so this bounds the blocks that are held for a client that does not read. */
const READS_AT_ONCE = 32;
/** They share an fsync. */
const FENCES_AT_ONCE = 1024;
const WAITING_MAX = 4096;
/** A larger answer is a message of its own. */
const SHARING_BYTES_MAX = 32 << 10;

export interface Answerer {
  read(request: ReadRequest): Promise<ReadReplyInput>;
  fence(request: FenceRequest): Promise<FenceReply>;
}

interface Outgoing {
  readonly answer: AnswerInput;
  readonly written: () => void;
}

async function answerTo({ id, read, fence }: Question, answerer: Answerer): Promise<AnswerInput> {
  try {
    if (read) return { id, read: await answerer.read(read) };
    return fence ? { id, fence: await answerer.fence(fence) } : { id, failure: 'the question has no request' };
  } catch (error) {
    return { id, failure: messageOf(error) };
  }
}

/** Serves one Ask call. The answers of one turn go in one message. */
export function serveQuestions(call: ServerDuplexStream<Questions, AnswersInput>, answerer: Answerer): void {
  const [reads, fences] = [pLimit(READS_AT_ONCE), pLimit(FENCES_AT_ONCE)];
  let unanswered = 0;
  let hasEnded = false;

  function write(outgoing: Outgoing[]): void {
    if (call.cancelled) return;
    call.write({ answers: outgoing.map(({ answer }) => answer) }, () => {
      for (const { answer, written } of outgoing) {
        if (answer.read?.blocks instanceof Uint8Array) returnBuffer(answer.read.blocks);
        written();
      }
    });
  }
  const gathered = new TurnBatch(write);

  async function serve(question: Question): Promise<void> {
    const answer = await answerTo(question, answerer);
    await new Promise<void>((written) => {
      if ((answer.read?.blocks?.length ?? 0) > SHARING_BYTES_MAX) write([{ answer, written }]);
      else gathered.add({ answer, written });
    });
    if (--unanswered < WAITING_MAX / 2) call.resume();
    if (hasEnded && unanswered === 0) call.end();
  }

  call.on('data', ({ questions }: Questions) => {
    unanswered += questions.length;
    for (const question of questions) void (question.read ? reads : fences)(serve, question);
    if (unanswered >= WAITING_MAX) call.pause();
  });
  call.on('end', () => {
    hasEnded = true;
    if (unanswered === 0) call.end();
  });
  call.on('cancelled', () => {
    reads.clearQueue();
    fences.clearQueue();
  });
}
