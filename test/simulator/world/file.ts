import type { Random } from './random.js';

export const SECTOR_BYTES = 512;

/** Bytes that grow as they are written. Whatever lies past the size is zero. */
class Image {
  #bytes = Buffer.alloc(0);
  view = this.#bytes;

  resize(sizeBytes: number): void {
    if (sizeBytes === this.view.length) return;
    if (sizeBytes > this.#bytes.length) this.#bytes = Buffer.concat([this.view], 2 * sizeBytes);
    else if (sizeBytes < this.view.length) this.view.fill(0, sizeBytes);
    this.#bytes.fill(0, Math.min(this.view.length, sizeBytes), sizeBytes);
    this.view = this.#bytes.subarray(0, sizeBytes);
  }
}

/** A file as the page cache shows it, and as the medium holds it. */
export class File {
  readonly #cached = new Image();
  readonly #durable = new Image();
  readonly #dirtySectors = new Set<number>();

  get bytes(): Buffer {
    return this.#cached.view;
  }

  /** What no loss of power would take away. */
  get durableBytes(): Buffer {
    return this.#durable.view;
  }

  write(position: number, bytes: Uint8Array): void {
    const end = position + bytes.length;
    if (end > this.bytes.length) this.truncate(end);
    this.bytes.set(bytes, position);
    this.#dirty(position, end);
  }

  truncate(sizeBytes: number): void {
    this.#dirty(this.bytes.length, sizeBytes);
    this.#cached.resize(sizeBytes);
  }

  sync(): void {
    this.#durable.resize(this.bytes.length);
    for (const sector of this.#dirtySectors) this.#writeBack(sector);
    this.#dirtySectors.clear();
  }

  /** As on Linux, the pages count as clean afterwards: they can still be read, but no later sync writes them. */
  failSync(random: Random): void {
    this.#writeBackSome(random);
  }

  /** True if it kept some of the unsynced sectors and lost others. */
  losePower(random: Random): boolean {
    const isTorn = this.#writeBackSome(random);
    this.#cached.resize(this.durableBytes.length);
    this.bytes.set(this.durableBytes);
    return isTorn;
  }

  /** This and the next two are damage, which the medium and the page cache show alike. */
  zero(start: number, end: number): void {
    for (const bytes of [this.bytes, this.durableBytes]) bytes.subarray(start, end).fill(0);
  }

  cutShort(sizeBytes: number): void {
    for (const image of [this.#cached, this.#durable]) image.resize(Math.min(sizeBytes, image.view.length));
  }

  flipBit(position: number, bit: number): void {
    for (const bytes of [this.bytes, this.durableBytes]) {
      if (position < bytes.length) bytes.writeUInt8(bytes.readUInt8(position) ^ (1 << bit), position);
    }
  }

  #writeBackSome(random: Random): boolean {
    const [oldSize, newSize] = [this.durableBytes.length, this.bytes.length];
    if (oldSize !== newSize) {
      const sectorEdge = Math.floor(random.between(oldSize, newSize) / SECTOR_BYTES) * SECTOR_BYTES;
      this.#durable.resize(random.pick([oldSize, newSize, Math.max(Math.min(oldSize, newSize), sectorEdge)]));
    }
    const keptShare = random.pick([0, 0.5, 0.5, 1]);
    const kept = [...this.#dirtySectors].filter(() => random.chance(keptShare));
    for (const sector of kept) this.#writeBack(sector);
    const isTorn = kept.length > 0 && kept.length < this.#dirtySectors.size;
    this.#dirtySectors.clear();
    return isTorn;
  }

  #dirty(start: number, end: number): void {
    if (start >= end) return;
    for (let at = Math.floor(start / SECTOR_BYTES); at * SECTOR_BYTES < end; at++) this.#dirtySectors.add(at);
  }

  #writeBack(sector: number): void {
    const start = sector * SECTOR_BYTES;
    const end = Math.min(start + SECTOR_BYTES, this.bytes.length, this.durableBytes.length);
    if (start < end) this.bytes.copy(this.durableBytes, start, start, end);
  }
}
