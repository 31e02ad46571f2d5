import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { ListReply } from '../../proto/generated/geminga/ListReply.js';
import type { ListRequest } from '../../proto/generated/geminga/ListRequest.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../proto/generated/geminga/ReadRequest.js';
import type { Refusal } from '../../proto/generated/geminga/Refusal.js';

export interface Frame {
  readonly blocks: readonly { readonly bytes: Buffer }[];
  readonly sizeBytes: number;
  readonly recovery: boolean;
}

export interface AddStreamListener {
  /** Answers the oldest unanswered frame. */
  replied(refusals: readonly Refusal[], isReadOnly: boolean): void;
  /** Nothing follows. */
  broke(cause: Error): void;
}

export interface AddStream {
  send(frame: Frame): void;
  /** The listener hears no more. */
  cancel(): void;
}

export type Answer<Reply> = (reply: Reply | Error) => void;

/** One bookie at one address. Every call is answered once, within a deadline, and never from inside the call. */
export interface BookieConnection {
  openAdds(listener: AddStreamListener): AddStream;
  read(request: ReadRequest, answer: Answer<ReadReply>): void;
  fence(ledgerId: number, answer: Answer<FenceReply>): void;
  list(request: ListRequest, answer: Answer<ListReply>): void;
  close(): void;
}

export interface Network {
  connect(bookie: string, address: string): BookieConnection;
}
