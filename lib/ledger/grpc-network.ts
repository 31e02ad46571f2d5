import type { CallOptions, ClientUnaryCall, Metadata, requestCallback } from '@grpc/grpc-js';
import { Bookie, BOOKIE_HEADER } from '../../proto/bookie.js';
import type { BookieClient } from '../../proto/generated/geminga/Bookie.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { ListReply } from '../../proto/generated/geminga/ListReply.js';
import type { ListRequest } from '../../proto/generated/geminga/ListRequest.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../proto/generated/geminga/ReadRequest.js';
import { dial, headers } from '../runtime/grpc.js';
import { atTurnEnd } from '../runtime/turn.js';
import { AddCall } from './add-call.js';
import { FrameEncoder } from './frame-encoder.js';
import type { AddStream, AddStreamListener, Answer, BookieConnection, Network } from './network.js';

const CALL_TIMEOUT_MS = 10_000;

class GrpcConnection implements BookieConnection {
  readonly #client: BookieClient;
  readonly #metadata: Metadata;
  readonly #calls = new Set<ClientUnaryCall>();
  #isClosed = false;

  constructor(
    private readonly bookie: string,
    private readonly address: string,
    private readonly encoder: FrameEncoder,
  ) {
    this.#client = dial(Bookie, address);
    this.#metadata = headers({ [BOOKIE_HEADER]: bookie });
  }

  openAdds(listener: AddStreamListener): AddStream {
    return new AddCall(this.bookie, this.address, this.encoder, listener);
  }

  read(request: ReadRequest, answer: Answer<ReadReply>): void {
    this.#call((options, done) => this.#client.read(request, this.#metadata, options, done), answer);
  }

  fence(ledgerId: number, answer: Answer<FenceReply>): void {
    this.#call((options, done) => this.#client.fence({ ledgerId }, this.#metadata, options, done), answer);
  }

  list(request: ListRequest, answer: Answer<ListReply>): void {
    this.#call((options, done) => this.#client.list(request, this.#metadata, options, done), answer);
  }

  close(): void {
    this.#isClosed = true;
    for (const call of this.#calls) call.cancel();
    this.#client.close();
  }

  #call<Reply>(
    start: (options: CallOptions, done: requestCallback<Reply>) => ClientUnaryCall,
    answer: Answer<Reply>,
  ): void {
    if (this.#isClosed) {
      process.nextTick(answer, new Error('the connection is closed'));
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

  connect(bookie: string, address: string): BookieConnection {
    return new GrpcConnection(bookie, address, this.#encoder);
  }
}
