import type { CallOptions, ClientUnaryCall, Metadata, requestCallback } from '@grpc/grpc-js';
import { Bookie, BOOKIE_HEADER } from '../../proto/bookie.js';
import type { AddReply } from '../../proto/generated/geminga/AddReply.js';
import type { BookieClient } from '../../proto/generated/geminga/Bookie.js';
import type { FenceReply } from '../../proto/generated/geminga/FenceReply.js';
import type { ReadReply } from '../../proto/generated/geminga/ReadReply.js';
import type { ReadRequest } from '../../proto/generated/geminga/ReadRequest.js';
import { dial, headers } from '../runtime/grpc.js';
import { atTurnEnd } from '../runtime/turn.js';
import { FrameEncoder } from './frame-encoder.js';
import type { AddStream, AddStreamListener, Answer, BookieConnection, Network } from './network.js';

const CALL_TIMEOUT_MS = 10_000;

class GrpcConnection implements BookieConnection {
  readonly #calls = new Set<ClientUnaryCall>();
  #isClosed = false;

  constructor(
    private readonly client: BookieClient,
    private readonly metadata: Metadata,
    private readonly encoder: FrameEncoder,
  ) {}

  openAdds(listener: AddStreamListener): AddStream {
    const { path, responseDeserialize } = Bookie.service.Add;
    const call = this.client.makeBidiStreamRequest(path, (bytes: Buffer) => bytes, responseDeserialize, this.metadata);
    let isOver = false;
    const broke = (cause: Error): void => {
      if (isOver) return;
      isOver = true;
      listener.broke(cause);
    };
    call.on('data', ({ refusals }: AddReply) => {
      if (!isOver) listener.replied(refusals);
    });
    call.on('error', broke);
    call.on('end', () => {
      broke(new Error('it ended the stream'));
    });
    return {
      send: (frame): void => {
        call.write(this.encoder.encode(frame));
      },
      cancel(): void {
        isOver = true;
        call.cancel();
      },
    };
  }

  read(request: ReadRequest, answer: Answer<ReadReply>): void {
    this.#call((options, done) => this.client.read(request, this.metadata, options, done), answer);
  }

  fence(ledgerId: number, answer: Answer<FenceReply>): void {
    this.#call((options, done) => this.client.fence({ ledgerId }, this.metadata, options, done), answer);
  }

  close(): void {
    this.#isClosed = true;
    for (const call of this.#calls) call.cancel();
    this.client.close();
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
    return new GrpcConnection(dial(Bookie, address), headers({ [BOOKIE_HEADER]: bookie }), this.#encoder);
  }
}
