import http2, { type ClientHttp2Stream } from 'node:http2';

function ignore(): void {
  // The call is over.
}

function dropListeners(this: ClientHttp2Stream): void {
  this.removeAllListeners().on('error', ignore);
}

/**
 * Node keeps a closed HTTP/2 stream until a full collection, and its listeners keep all of its gRPC call: the request,
 * the reply, and the pieces that the reply came in. This lets them die young. grpc-js has no way to its streams.
 */
export function releaseClosedStreams(): void {
  const { connect } = http2;
  http2.connect = ((...target: Parameters<typeof connect>) => {
    const session = connect(...target);
    const request = session.request.bind(session);
    session.request = (...head): ClientHttp2Stream => request(...head).on('close', dropListeners);
    return session;
  }) as typeof connect;
}
