import { deferred, type Deferred } from '../lib/runtime/async.js';
import { Fifo } from './fifo.js';

interface Waiter {
  readonly sizeBytes: number;
  readonly start: () => void;
}

/** Bounds the bytes that await a receipt. It overshoots by at most one message, so any message gets its turn. */
export class SendWindow {
  readonly #waiting = new Fifo<Waiter>();
  #heldBytes = 0;
  #room: Deferred<void> | undefined;
  #isAdmitting = false;

  constructor(private readonly heldBytesMax: number) {}

  /** Calls `start` once there is room, in the order of the calls. */
  enter(sizeBytes: number, start: () => void): void {
    this.#waiting.push({ sizeBytes, start });
    this.#admit();
  }

  leave(sizeBytes: number): void {
    this.#heldBytes -= sizeBytes;
    this.#admit();
  }

  async room(): Promise<void> {
    if (this.#heldBytes >= this.heldBytesMax) await (this.#room ??= deferred()).promise;
  }

  #admit(): void {
    // A send that fails as it starts leaves at once, and a long line of those would overflow the stack.
    if (this.#isAdmitting) return;
    this.#isAdmitting = true;
    while (this.#heldBytes < this.heldBytesMax) {
      const waiter = this.#waiting.shift();
      if (waiter === undefined) {
        this.#room?.resolve();
        this.#room = undefined;
        break;
      }
      this.#heldBytes += waiter.sizeBytes;
      waiter.start();
    }
    this.#isAdmitting = false;
  }
}
