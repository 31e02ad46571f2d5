import type { CallOptions, ClientUnaryCall, Metadata, requestCallback } from '@grpc/grpc-js';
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
import { DataCall, UnansweredError, type OpenCall } from './data-call.js';
import { FrameEncoder } from './frame-encoder.js';
import { openGrpcAdds } from './grpc-adds.js';
import type { AddStream, AddStreamListener, Answer, BookieConnection, Network } from './network.js';

/** One may be the network's doing, and a stream that works stays open, so the slower way would be kept for good. */
const HANG_UPS_BEFORE_GRPC = 2;

/** Blocks go by data stream. Bookies mend each other during an upgrade, so gRPC stands in where one takes none. */
class GrpcConnection implements BookieConnection {
  readonly #client: BookieClient;
  readonly #metadata: Metadata;
  /** Each has a stream of its own, so that it does not wait for the larger answers of the next. */
  readonly #asks: Record<'fences' | 'recoveryReads' | 'reads', AskCall>;
  readonly #calls = new Set<ClientUnaryCall>();
  readonly #open: OpenCall;
  /** Of Add streams in a row. They earn one gRPC stream, so an upgraded bookie gets a data stream again. */
  #hangUps = 0;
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
    if (this.#hangUps >= HANG_UPS_BEFORE_GRPC) {
      this.#hangUps = 0;
      return openGrpcAdds(this.#client, this.#metadata, listener);
    }
    return new AddCall(this.#open, this.encoder, {
      replied: (refusals, isReadOnly) => {
        this.#hangUps = 0;
        listener.replied(refusals, isReadOnly);
      },
      broke: (cause) => {
        this.#hangUps = cause instanceof UnansweredError ? this.#hangUps + 1 : 0;
        listener.broke(cause);
      },
    });
  }

  read(request: ReadRequest, answer: Answer<ReadReply>): void {
    this.#asks[request.fence ? 'recoveryReads' : 'reads'].ask('read', request, (reply) => {
      if (!(reply instanceof UnansweredError)) answer(reply);
      else this.#call((options, done) => this.#client.read(request, this.#metadata, options, done), answer);
    });
  }

  fence(ledgerId: number, answer: Answer<FenceReply>): void {
    this.#asks.fences.ask('fence', { ledgerId }, (reply) => {
      if (!(reply instanceof UnansweredError)) answer(reply);
      else this.#call((options, done) => this.#client.fence({ ledgerId }, this.#metadata, options, done), answer);
    });
  }

  list(request: ListRequest, answer: Answer<ListReply>): void {
    this.#call((options, done) => this.#client.list(request, this.#metadata, options, done), answer);
  }

  close(): void {
    this.#isClosed = true;
    for (const call of this.#calls) call.cancel();
    for (const asks of Object.values(this.#asks)) asks.close();
    this.#client.close();
  }

  #call<Reply>(
    start: (options: CallOptions, done: requestCallback<Reply>) => ClientUnaryCall,
    answer: Answer<Reply>,
  ): void {
    if (this.#isClosed) {
      process.nextTick(answer, new Error(CLOSED));
      return;
    }
    const call = start({ deadline: Date.now() + CALL_TIMEOUT_MS }, (error, reply) => {
      this.#calls.delete(call);
      answer(error ?? (reply as Reply));
    });
    this.#calls.add(call);
  }
}

export class GrpcNetwork implements Network {
  readonly #encoder = new FrameEncoder(atTurnEnd);

  constructor(private readonly tls?: InternalTls) {}

  connect(bookie: string, address: string): BookieConnection {
    return new GrpcConnection(bookie, address, this.#encoder, this.tls);
  }
}
