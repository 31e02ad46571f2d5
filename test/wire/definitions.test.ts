import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import * as library from '@grpc/proto-loader';
import { loadSync } from '../../proto/definitions.js';
import { packageFolder } from '../../proto/load.js';

const OPTIONS = { keepCase: true, longs: String, enums: String, defaults: true, oneofs: true };
const EMPTY = Buffer.alloc(0);

/** All that gRPC and our codecs use of a definition. */
function outlineOf(definitions: library.PackageDefinition) {
  return Object.entries(definitions).flatMap<unknown>(([name, one]) => {
    if ('format' in one)
      return 'deserialize' in one
        ? [[name, (one as library.MessageTypeDefinition<object, object>).deserialize(EMPTY)]]
        : [];
    return Object.entries(one).map(([key, method]) => [
      [name, key, method.path, method.originalName?.toLowerCase(), method.requestStream, method.responseStream],
      [method.requestDeserialize(EMPTY), method.responseDeserialize(EMPTY)],
    ]);
  });
}

describe("the definitions of a .proto file, beside @grpc/proto-loader's", () => {
  const folder = path.join(packageFolder, 'proto');
  const ours = readdirSync(folder).filter((name) => name.endsWith('.proto') && name !== 'pulsar.proto');
  const etcd = createRequire(import.meta.url).resolve('etcd3/proto/rpc.proto');

  for (const file of [etcd, ...ours.map((name) => path.join(folder, name))]) {
    it(`are the same for ${path.basename(file)}`, () => {
      assert.deepEqual(outlineOf(loadSync(file, OPTIONS)), outlineOf(library.loadSync(file, OPTIONS)));
    });
  }
});
