import { createRequire } from 'node:module';
import path from 'node:path';
import { loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync, type PackageDefinition } from '@grpc/proto-loader';

export const packageFolder = path.dirname(createRequire(import.meta.url).resolve('geminga/package.json'));

/** Decoding fills in every default. Encoding takes any subset of the fields. */
export interface Codec<Input, Output> {
  serialize(value: Input): Buffer;
  deserialize(bytes: Buffer): Output;
}

/** Geminga's own 64-bit fields all stay below 2^53. */
export function loadProto(files: string | string[]): PackageDefinition {
  return loadSync(files, {
    includeDirs: [path.join(packageFolder, 'proto')],
    longs: Number,
    enums: String,
    defaults: true,
  });
}

// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- the generated type stands for what is loaded
export function typesOf<Generated>(definition: PackageDefinition): Generated {
  return loadPackageDefinition(definition) as Generated;
}
