import assert from 'node:assert/strict';
import http2, { type ClientHttp2Stream } from 'node:http2';
import { status } from '@grpc/grpc-js';
import { releaseClosedStreams } from '../../cli/service/closed-streams.js';
import { dial, RpcError, serveGrpc, unary, unaryHandler } from '../../lib/runtime/grpc.js';
import { Offloader } from '../../proto/offloader.js';
import { eventually } from '../support/eventually.js';

describe("a service's gRPC call", () => {
  it('has its outcome, and is then held by nothing on its stream', async () => {
    const { connect } = http2;
    const streams: ClientHttp2Stream[] = [];
    http2.connect = (...target) => {
      const session = connect(...target);
      const request = session.request.bind(session);
      session.request = (...head) => streams[streams.push(request(...head)) - 1];
      return session;
    };
    releaseClosedStreams();
    const blocks = Buffer.alloc(2 << 20, 'block');
    const Read = unaryHandler(async ({ topic }) => {
      if (topic === 'silent') await new Promise(() => undefined);
      if (topic === 'missing') throw new RpcError(status.OUT_OF_RANGE, 'not here');
      return { blocks };
    });
    const listener = await serveGrpc({ host: '127.0.0.1' }, 0, (server) => {
      server.addService({ Read: Offloader.service.Read }, { Read });
    });
    const client = dial(Offloader, listener.address);
    const read = (topic: string, options = {}) =>
      unary<{ blocks: Buffer }>((done) => client.read({ topic }, options, done));
    try {
      const cutOff = assert.rejects(read('silent'), /UNAVAILABLE|CANCELLED/);
      assert((await read('whole')).blocks.equals(blocks));
      await assert.rejects(read('missing'), { code: status.OUT_OF_RANGE, details: 'not here' });
      await assert.rejects(read('silent', { deadline: Date.now() + 200 }), { code: status.DEADLINE_EXCEEDED });
      listener.close();
      await cutOff;
      assert(streams.length >= 3);
      await eventually(() => {
        for (const stream of streams) assert.deepEqual(stream.eventNames(), ['error']);
      });
    } finally {
      http2.connect = connect;
      client.close();
      listener.close();
    }
  });
});
