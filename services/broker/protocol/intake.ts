import { noteBufferGarbage } from '../buffer-garbage.js';
import { SendWindows } from '../priority/send-windows.js';

/** Something that can stop and start reading. */
export interface Throttled {
  reconsider(): void;
}

const HELD_BYTES_MAX = 128 << 20;

/** The bytes that all of a broker's connections have waiting for the disk. */
export class Intake {
  #heldBytes = 0;
  readonly #waiting = new Set<Throttled>();

  constructor(readonly windows = new SendWindows()) {}

  /** If there is no room, the connection is told when there is. */
  hasRoom(connection: Throttled): boolean {
    if (this.#heldBytes < HELD_BYTES_MAX) return true;
    this.#waiting.add(connection);
    return false;
  }

  hold(bytes: number): void {
    this.#heldBytes += bytes;
    noteBufferGarbage(bytes, this.#heldBytes);
  }

  release(bytes: number): void {
    this.#heldBytes -= bytes;
    if (this.#waiting.size === 0 || this.#heldBytes > HELD_BYTES_MAX / 2) return;
    const waiting = [...this.#waiting];
    this.#waiting.clear();
    for (const connection of waiting) connection.reconsider();
  }
}
