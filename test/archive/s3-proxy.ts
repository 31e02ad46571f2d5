import { once } from 'node:events';
import { createServer, request, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

export type Fault = 'reset' | 'resetInBody' | 'shortBody' | 'slowDown' | 'stallInBody';

function reply(response: ServerResponse, upstream: IncomingMessage, body: Buffer, fault: Fault | undefined) {
  const half = body.subarray(0, body.length >> 1);
  const status = upstream.statusCode ?? 502;
  if (fault === 'resetInBody') response.writeHead(status, upstream.headers).write(half, () => response.destroy());
  else if (fault === 'stallInBody') response.writeHead(status, upstream.headers).write(half);
  else if (fault === 'shortBody')
    response.writeHead(status, { ...upstream.headers, 'content-length': half.length }).end(half);
  else response.writeHead(status, upstream.headers).end(body);
}

/** Stands before an S3 server, notes each request, and spoils the next ones as `faults` says. */
export async function startS3Proxy(target: string) {
  const requests: string[] = [];
  const faults: Fault[] = [];
  const server = createServer((incoming, response) => {
    const { method = '', url = '', headers } = incoming;
    requests.push(`${method} ${url}`);
    const fault = faults.shift();
    if (fault === 'reset') {
      response.destroy();
    } else if (fault === 'slowDown') {
      response.writeHead(503).end('<Error><Code>SlowDown</Code><Message>Too many requests</Message></Error>');
    } else {
      const outgoing = request(target + url, { method, headers, agent: false }, (upstream) => {
        buffer(upstream).then(
          (body) => {
            reply(response, upstream, body, fault);
          },
          () => response.destroy(),
        );
      });
      incoming.pipe(outgoing).on('error', () => response.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = async () => {
    const closed = once(server.close(), 'close');
    server.closeAllConnections();
    await closed;
  };
  return { endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, faults, stop };
}
