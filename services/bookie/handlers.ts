import { status, type Metadata } from '@grpc/grpc-js';
import { bulkhead, isBulkheadRejectedError } from 'cockatiel';
import { headerOf, RpcError, unaryHandler } from '../../lib/runtime/grpc.js';
import { BOOKIE_HEADER } from '../../proto/bookie.js';
import type { BookieHandlers } from '../../proto/generated/geminga/Bookie.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { FenceRequest } from '../../proto/generated/geminga/FenceRequest.js';
import type { ReadReplyInput } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../proto/generated/geminga/ReadRequest.js';
import { AddStream } from './add-stream.js';
import type { OpenCheck } from './admission.js';
import { serveQuestions } from './ask-stream.js';
import type { Ledger } from './ledger.js';
import type { Storage } from './storage.js';

const LEDGERS_PER_LIST_MAX = 4096;
const READS_AT_ONCE = 8;
const READS_WAITING_MAX = 16_384;
/** A reply is larger only if its first block is. */
const READ_BYTES_MAX = 4 << 20;

interface Call {
  readonly metadata: Metadata;
  readonly cancelled: boolean;
}

export function bookieHandlers(
  bookieId: string,
  storage: Storage,
  checkOpen: OpenCheck,
  onWriterGone: () => void,
): BookieHandlers {
  const reads = bulkhead(READS_AT_ONCE, READS_WAITING_MAX);

  function misdirection(call: Call): RpcError | undefined {
    const intended = headerOf(call, BOOKIE_HEADER);
    if (intended === bookieId) return undefined;
    return new RpcError(status.FAILED_PRECONDITION, `this is bookie ${bookieId}, not ${JSON.stringify(intended)}`);
  }

  function check(call: Call, ledgerId: number): void {
    const error = misdirection(call);
    if (error) throw error;
    if (!Number.isSafeInteger(ledgerId)) throw new RpcError(status.INVALID_ARGUMENT, 'a ledger id must be below 2^53');
  }

  async function fence({ ledgerId }: FenceRequest, call: Call): Promise<FenceReply> {
    check(call, ledgerId);
    return { lastAddConfirmed: await storage.fence(ledgerId) };
  }

  async function read(request: ReadRequest, call: Call): Promise<ReadReplyInput> {
    const { ledgerId, firstEntry, lastEntry, bytesMax } = request;
    check(call, ledgerId);
    if (request.fence) await storage.fence(ledgerId);
    const range = { firstEntry, lastEntry, bytesMax: Math.min(bytesMax, READ_BYTES_MAX) };
    try {
      return await reads.execute(() => {
        if (call.cancelled) throw new RpcError(status.CANCELLED, 'the reader has gone');
        return storage.read(ledgerId, range);
      });
    } catch (error) {
      if (!isBulkheadRejectedError(error)) throw error;
      throw new RpcError(status.RESOURCE_EXHAUSTED, `${READS_WAITING_MAX} reads are waiting already`);
    }
  }

  return {
    Add(call): void {
      const error = misdirection(call);
      if (error) {
        call.emit('error', error);
        return;
      }
      // A writer that gives up on this bookie goes on without it.
      call.on('cancelled', onWriterGone);
      new AddStream(call, storage, checkOpen).serve();
    },

    Ask(call): void {
      const error = misdirection(call);
      if (error) call.emit('error', error);
      else serveQuestions(call, { fence: (request) => fence(request, call), read: (request) => read(request, call) });
    },

    Fence: unaryHandler(fence),

    List: unaryHandler(({ ledgerIds, after }, call) => {
      check(call, after);
      if (ledgerIds.length > LEDGERS_PER_LIST_MAX) {
        throw new RpcError(status.INVALID_ARGUMENT, `a list is of at most ${LEDGERS_PER_LIST_MAX} ledgers`);
      }
      const { ledgers } = storage;
      const asked = ledgerIds.length > 0 ? ledgerIds.flatMap((id) => ledgers.byId.get(id) ?? []) : ledgers.after(after);
      const held: Ledger[] = [];
      for (const ledger of asked) if (ledger.lastEntry >= 0 && held.push(ledger) === LEDGERS_PER_LIST_MAX) break;
      const holdings = held.map(({ id, runs, lastAddConfirmed }) => ({
        ledgerId: id,
        runs: runs.flatMap(({ first, last }) => [first, last]),
        lastAddConfirmed,
      }));
      return Promise.resolve({ holdings });
    }),

    Read: unaryHandler(read),
  };
}
