import type { Metadata } from '@grpc/grpc-js';
import type { AddReply } from '../../proto/generated/geminga/AddReply.js';
import type { BookieClient } from '../../proto/generated/geminga/Bookie.js';
import type { AddStream, AddStreamListener } from './network.js';

/** The Add call over gRPC, for a bookie that takes no data stream, such as one that is yet to be upgraded. */
export function openGrpcAdds(client: BookieClient, metadata: Metadata, listener: AddStreamListener): AddStream {
  const call = client.add(metadata);
  let isOver = false;
  function cancel(): void {
    isOver = true;
    call.cancel();
  }
  function broke(cause: Error): void {
    if (isOver) return;
    cancel();
    listener.broke(cause);
  }
  call.on('data', ({ refusals, isReadOnly }: AddReply) => {
    if (!isOver) listener.replied(refusals, isReadOnly);
  });
  call.on('error', broke).on('status', ({ details }) => {
    broke(new Error(`the bookie ended the call: ${details}`));
  });
  return {
    send({ blocks, recovery }): void {
      call.write({ blocks: Buffer.concat(blocks.map(({ bytes }) => bytes)), recovery });
    },
    cancel,
  };
}
