import { crc32c } from '@node-rs/crc32';
import { entryPayload, type NewEntry } from '../../../lib/log/entry.js';
import type { TopicBlock } from '../../../lib/log/topic-block.js';
import { FieldReader } from '../../../lib/wire/field-reader.js';
import { readMessageFacts } from '../protocol/hot-commands.js';

/** What an entry's bytes say of who sent it and when, so twins share it. */
export interface Postmark {
  readonly nameHash: number;
  readonly publishedMs: number;
}

export interface EntryName {
  readonly origin: number;
  readonly sequence: number;
}

/** An entry whose twin may be in the log. */
export interface Sought {
  readonly origin: number;
  readonly entry: NewEntry;
  /** The twin, once it is found. */
  shown: EntryName | undefined;
}

const CHECKSUM_AT = 2;
const reader = new FieldReader();

/** For an entry that is not void. */
export function postmarkOf(payload: Buffer): Postmark {
  const { nameAt, nameEnd, publishTime } = readMessageFacts(reader, payload);
  const publishedMs = Math.max(0, Math.min(publishTime, Number.MAX_SAFE_INTEGER));
  return { nameHash: crc32c(payload.subarray(nameAt, nameEnd)), publishedMs };
}

/** The log's time from which to look for a twin. Each region caps publish times by its own clock, some way ahead. */
export function searchFromMs({ publishTime, originTime }: NewEntry): number {
  return Math.min(publishTime, originTime);
}

/** Entries that are looking for their twins, by the checksums that their clients gave them. */
export class SoughtSet {
  readonly #byChecksum = new Map<number, Sought[]>();

  get isEmpty(): boolean {
    return this.#byChecksum.size === 0;
  }

  add(sought: Sought): void {
    const checksum = sought.entry.payload.readInt32BE(CHECKSUM_AT);
    const alike = this.#byChecksum.get(checksum);
    if (alike) alike.push(sought);
    else this.#byChecksum.set(checksum, [sought]);
  }

  delete(sought: Sought): void {
    const checksum = sought.entry.payload.readInt32BE(CHECKSUM_AT);
    this.#keep(checksum, this.#byChecksum.get(checksum)?.filter((other) => other !== sought) ?? []);
  }

  /** For an entry that is shown. Those that are its twins leave the set. */
  offer(origin: number, sequence: number, payload: Buffer): void {
    const checksum = payload.readInt32BE(CHECKSUM_AT);
    const alike = this.#byChecksum.get(checksum);
    if (!alike) return;
    for (const sought of alike) {
      if (sought.origin !== origin && sought.entry.payload.equals(payload)) sought.shown = { origin, sequence };
    }
    const left = alike.filter(({ shown }) => !shown);
    this.#keep(checksum, left);
  }

  offerBlock(block: TopicBlock): void {
    for (let offset = block.firstOffset; offset < block.endOffset; offset++) {
      if (!block.isShownAt(offset)) continue;
      this.offer(block.origin, block.sequenceAt(offset), entryPayload(block.bytes, block.entryAt(offset)));
    }
  }

  #keep(checksum: number, alike: Sought[]): void {
    if (alike.length > 0) this.#byChecksum.set(checksum, alike);
    else this.#byChecksum.delete(checksum);
  }
}
