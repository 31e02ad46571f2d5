import type { TopicBlock } from '../../../lib/log/topic-block.js';
import type { Cursor } from '../cursors/cursor.js';
import type { LogReader } from '../log/log-reader.js';

/** What subscriptions need of a log. */
export type ReadableLog = Pick<
  LogReader,
  | 'endOffset'
  | 'vector'
  | 'gaps'
  | 'heldFrom'
  | 'cached'
  | 'fetch'
  | 'readAhead'
  | 'find'
  | 'learn'
  | 'runAt'
  | 'learnRunAt'
  | 'vectorAt'
>;

export interface DueEntry {
  /** Holds the entry under its own stamp, offset and sequence. */
  readonly block: TopicBlock;
  readonly offset: number;
}

/**
 * One subscription's delayed entries, from when its dispatch starts until that is rewound. Each entry that is not
 * acknowledged comes exactly once: from here if `defers` says so, and otherwise in the order of the log.
 */
export interface DueStream {
  /** Asked only of entries that name a time. It must be true of one that is not due, and never changes for an entry. */
  defers(offset: number, deliverAtMs: number): boolean;
  /** Where the log is next worth reading, from the offset on: before it, all is deferred or acknowledged. */
  skip(offset: number): number | Promise<number>;
  /** The next entry that is due and has been read. If there is none, the stream wakes dispatch when there is. */
  peek(): DueEntry | undefined;
  advance(): void;
  close(): void;
}

export interface Delays {
  /** Without one, no entry is pending. */
  readonly hasIndex: boolean;
  /** The subscription's cursor may be replaced by one that has the same acks. */
  follow(subscription: { readonly cursor: Cursor }, wake: () => void): DueStream;
}

/** What is left of the log's start after compaction. Entries keep their stamps, offsets and sequences. */
export interface CompactedView {
  /** From here on, the log itself is read. */
  readonly endOffset: number;
  /** The block of survivors that holds the offset, or a later offset to go on from. Undefined if it takes a `fetch`. */
  cached(offset: number): TopicBlock | number | undefined;
  fetch(offset: number): Promise<TopicBlock | number>;
}
