import { status, type ServerDuplexStream } from '@grpc/grpc-js';
import { messageOf } from '../../lib/runtime/errors.js';
import type { AddFrame } from '../../proto/generated/geminga/AddFrame.js';
import type { AddReplyInput } from '../../proto/generated/geminga/AddReply.js';
import { Admission, unframedOffset, type OpenCheck } from './admission.js';
import type { Storage } from './storage.js';

/** Replies that wait for the journal, or for a writer that does not read them. */
const REPLIES_OWED_MAX = 4096;

/** One writer's stream of frames. It is paused while a frame waits, which carries back-pressure to the writer. */
export class AddStream {
  #isWaiting = false;
  #hasLastFrame = false;
  #isOver = false;
  #repliesOwed = 0;

  constructor(
    private readonly call: ServerDuplexStream<AddFrame, AddReplyInput>,
    private readonly storage: Storage,
    private readonly checkOpen: OpenCheck,
  ) {}

  serve(): void {
    this.call.on('data', (frame: AddFrame) => {
      this.#receive(frame);
    });
    this.call.on('end', () => {
      this.#hasLastFrame = true;
      this.#regulate();
    });
    this.call.on('cancelled', () => (this.#isOver = true));
  }

  #receive({ blocks, recovery }: AddFrame): void {
    const unframedAt = unframedOffset(blocks);
    if (unframedAt === undefined) {
      this.#admit(new Admission(this.storage, this.checkOpen, blocks, recovery));
      return;
    }
    // The blocks behind the break cannot be counted, so no list of refusals could cover them.
    this.#isWaiting = true;
    this.#regulate();
    this.storage.journal.whenDurable(() => {
      this.#fail(status.INVALID_ARGUMENT, `the frame has no whole block at byte ${unframedAt}`);
    });
  }

  #admit(admission: Admission): void {
    if (this.#isOver) return;
    const obstacle = admission.advance();
    this.#isWaiting = obstacle !== undefined;
    if (obstacle) {
      obstacle.then(
        () => {
          this.#admit(admission);
        },
        (error: unknown) => {
          this.#fail(status.UNAVAILABLE, messageOf(error));
        },
      );
    } else {
      this.#replyWhenDurable({ refusals: admission.refusals, isReadOnly: this.storage.space.isReadOnly });
    }
    this.#regulate();
  }

  #replyWhenDurable(reply: AddReplyInput): void {
    this.#repliesOwed++;
    this.storage.journal.whenDurable((error) => {
      if (error) this.#fail(status.UNAVAILABLE, error.message);
      else if (!this.#isOver) this.call.write(reply, this.#replied);
    });
  }

  readonly #replied = (): void => {
    this.#repliesOwed--;
    this.#regulate();
  };

  #regulate(): void {
    if (this.#isOver) return;
    if (this.#isWaiting || this.#repliesOwed >= REPLIES_OWED_MAX) {
      this.call.pause();
    } else if (this.#hasLastFrame && this.#repliesOwed === 0) {
      this.#isOver = true;
      this.call.end();
    } else if (this.call.isPaused()) {
      this.call.resume();
    }
  }

  #fail(code: status, details: string): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.call.pause();
    this.call.emit('error', { code, details });
  }
}
