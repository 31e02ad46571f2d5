import type { ClientUnaryCall, Metadata } from '@grpc/grpc-js';
import { Bookie, BOOKIE_HEADER } from '../../proto/bookie.js';
import type { BookieClient } from '../../proto/generated/geminga/Bookie.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { ListReply } from '../../proto/generated/geminga/ListReply.js';
import type { ListRequest } from '../../proto/generated/geminga/ListRequest.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../proto/generated/geminga/ReadRequest.js';
import { dial, headers } from '../runtime/grpc.js';
import type { InternalTls } from '../runtime/internal-tls.js';
import { atTurnEnd } from '../runtime/turn.js';
import { AddCall } from './add-call.js';
import { AskCall, CALL_TIMEOUT_MS, CLOSED } from './ask-call.js';
import { DataCall, type OpenCall } from './data-call.js';
import { FrameEncoder } from './frame-encoder.js';
import type { AddStream, AddStreamListener, Answer, BookieConnection, Network } from './network.js';

class GrpcConnection implements BookieConnection {
  readonly #client: BookieClient;
  readonly #metadata: Metadata;
  /** Each has a stream of its own, so that it does not wait for the larger answers of the next. */
  readonly #asks: Record<'fences' | 'recoveryReads' | 'reads', AskCall>;
  readonly #lists = new Set<ClientUnaryCall>();
  readonly #open: OpenCall;
  #isClosed = false;

  constructor(
    bookie: string,
    address: string,
    private readonly encoder: FrameEncoder,
    tls: InternalTls | undefined,
  ) {
    this.#client = dial(Bookie, address, tls);
    this.#metadata = headers({ [BOOKIE_HEADER]: bookie });
    const open: OpenCall = (name, listener) => new DataCall(name, { bookie, address, tls }, listener);
    this.#open = open;
    this.#asks = { fences: new AskCall(open), recoveryReads: new AskCall(open), reads: new AskCall(open) };
  }

  openAdds(listener: AddStreamListener): AddStream {
    return new AddCall(this.#open, this.encoder, listener);
  }

  read(request: ReadRequest, answer: Answer<ReadReply>): void {
    this.#asks[request.fence ? 'recoveryReads' : 'reads'].ask('read', request, answer);
  }

  fence(ledgerId: number, answer: Answer<FenceReply>): void {
    this.#asks.fences.ask('fence', { ledgerId }, answer);
  }

  list(request: ListRequest, answer: Answer<ListReply>): void {
    if (this.#isClosed) {
      process.nextTick(answer, new Error(CLOSED));
      return;
    }
    const options = { deadline: Date.now() + CALL_TIMEOUT_MS };
    const call = this.#client.list(request, this.#metadata, options, (error, reply) => {
      this.#lists.delete(call);
      answer(error ?? (reply as ListReply));
    });
    this.#lists.add(call);
  }

  close(): void {
    this.#isClosed = true;
    for (const call of this.#lists) call.cancel();
    for (const asks of Object.values(this.#asks)) asks.close();
    this.#client.close();
  }
}

export class GrpcNetwork implements Network {
  readonly #encoder = new FrameEncoder(atTurnEnd);

  constructor(private readonly tls?: InternalTls) {}

  connect(bookie: string, address: string): BookieConnection {
    return new GrpcConnection(bookie, address, this.#encoder, this.tls);
  }
}
