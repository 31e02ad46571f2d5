import { randomBytes } from 'node:crypto';
import { withFile, type Drive } from './disk.js';

const BALLAST = 'ballast';
const PIECE_BYTES = 1 << 20;

/**
 * A start has to flush what it replays. On a disk that is running low, a file of that size keeps the room for it, even
 * if something else takes the last byte.
 */
export class Ballast {
  #isHeld: boolean | undefined;
  #working: Promise<void> | undefined;

  constructor(private readonly drive: Drive) {}

  static release(drive: Drive): Promise<void> {
    return drive.root.remove(BALLAST);
  }

  /** With the bytes to hold; 0 lets go of them, and undefined changes nothing. A failure is tried again. */
  hold(sizeBytes: number | undefined): void {
    if (this.#working || sizeBytes === undefined || this.#isHeld === sizeBytes > 0) return;
    this.#working = (sizeBytes > 0 ? this.#write(sizeBytes) : Ballast.release(this.drive))
      .then(() => {
        this.#isHeld = sizeBytes > 0;
      })
      .catch(() => undefined)
      .finally(() => (this.#working = undefined));
  }

  async stop(): Promise<void> {
    await this.#working;
  }

  async #write(sizeBytes: number): Promise<void> {
    const { root } = this.drive;
    await withFile((await root.list()).includes(BALLAST) ? root.open(BALLAST) : root.create(BALLAST), async (file) => {
      // Not zeros, which a file system that compresses would not store.
      const piece = randomBytes(Math.min(PIECE_BYTES, Math.ceil(sizeBytes)));
      for (let at = await file.size(); at < sizeBytes; at += piece.length) await file.write(at, [piece]);
    });
  }
}
