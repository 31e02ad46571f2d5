import { Bookie } from '../../proto/bookie.js';
import type { AddReply } from '../../proto/generated/geminga/AddReply.js';
import type { DataCall, OpenCall } from './data-call.js';
import type { FrameEncoder } from './frame-encoder.js';
import type { AddStream, AddStreamListener, Frame } from './network.js';

const ALL_STORED: AddReply = { refusals: [], isReadOnly: false };

/** A bookie's Add call. */
export class AddCall implements AddStream {
  readonly #call: DataCall;

  constructor(
    open: OpenCall,
    private readonly encoder: FrameEncoder,
    private readonly listener: AddStreamListener,
  ) {
    this.#call = open('Add', { received: this.#received.bind(this), broke: listener.broke.bind(listener) });
  }

  send(frame: Frame): void {
    this.#call.write(this.encoder.encode(frame));
  }

  cancel(): void {
    this.#call.cancel();
  }

  #received(message: Buffer): void {
    const reply = message.length > 0 ? this.#call.decode(Bookie.service.Add.responseDeserialize, message) : ALL_STORED;
    if (reply) this.listener.replied(reply.refusals, reply.isReadOnly);
  }
}
