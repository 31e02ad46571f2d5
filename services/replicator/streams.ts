import { setMaxListeners } from 'node:events';
import type { ClientReadableStream } from '@grpc/grpc-js';
import { deferred } from '../../lib/runtime/async.js';

export interface Lifetime {
  /** Resolves on the stream's first message, which is how a server says that it has taken the call. */
  readonly opened: Promise<void>;
  /** Rejects with the cause when the stream ends, however it does. */
  readonly ended: Promise<never>;
}

/** Also cancels the stream when the signal aborts. */
export function lifetimeOf(stream: ClientReadableStream<unknown>, signal: AbortSignal): Lifetime {
  const opened = deferred();
  const ended = deferred<never>();
  const cancel = stream.cancel.bind(stream);
  const end = (cause: Error): void => {
    signal.removeEventListener('abort', cancel);
    opened.reject(cause);
    ended.reject(cause);
  };
  stream.once('data', () => {
    opened.resolve();
  });
  stream.on('error', end);
  stream.on('end', () => {
    end(new Error('the stream ended'));
  });
  if (signal.aborted) cancel();
  else signal.addEventListener('abort', cancel);
  return { opened: opened.promise, ended: ended.promise };
}

/** The signal that `work` gets aborts with any of the others, and when the work is over. */
export async function within<Result>(
  signals: readonly AbortSignal[],
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const over = new AbortController();
  setMaxListeners(0, over.signal);
  const end = (): void => {
    over.abort();
  };
  for (const signal of signals) {
    if (signal.aborted) end();
    signal.addEventListener('abort', end);
  }
  try {
    return await work(over.signal);
  } finally {
    for (const signal of signals) signal.removeEventListener('abort', end);
    end();
  }
}
