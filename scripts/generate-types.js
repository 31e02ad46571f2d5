// Generates TypeScript types for every file in proto/. The options must match those in proto/load.ts.
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';

const generator = createRequire(import.meta.url).resolve('@grpc/proto-loader/build/bin/proto-loader-gen-types.js');
const options = [
  '--enums=String',
  '--defaults',
  '--grpcLib=@grpc/grpc-js',
  '--inputTemplate=%sInput',
  '--outputTemplate=%s',
  '--importFileExtension=.js',
  '--includeDirs=proto',
  '--outDir=proto/generated',
];

/**
 * @param {string} longs
 * @param {string[]} files
 */
function generate(longs, files) {
  execFileSync(process.execPath, [generator, ...options, `--longs=${longs}`, '--', ...files], { stdio: 'inherit' });
}

generate('String', ['pulsar.proto']);
generate(
  'Number',
  readdirSync('proto').filter((file) => file.endsWith('.proto') && file !== 'pulsar.proto'),
);
