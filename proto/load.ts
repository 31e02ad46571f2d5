import { createRequire } from 'node:module';
import path from 'node:path';
import { loadPackageDefinition } from '@grpc/grpc-js';
import type { PackageDefinition } from '@grpc/proto-loader';
import protobuf from 'protobufjs';
import { definitionsOf } from './definitions.js';

export const packageFolder = path.dirname(createRequire(import.meta.url).resolve('geminga/package.json'));

/** Decoding fills in every default. Encoding takes any subset of the fields. */
export interface Codec<Input, Output> {
  serialize(value: Input): Buffer;
  deserialize(bytes: Buffer): Output;
}

/** Shared, so that a file that many import is parsed once, and its codecs are compiled once. */
const root = new protobuf.Root();

/** Geminga's own 64-bit fields all stay below 2^53. */
export function loadProto(files: string | string[]): PackageDefinition {
  root.loadSync([files].flat().map((file) => path.join(packageFolder, 'proto', file)));
  return definitionsOf(root, { longs: Number, enums: String, defaults: true });
}

// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- the generated type stands for what is loaded
export function typesOf<Generated>(definition: PackageDefinition): Generated {
  return loadPackageDefinition(definition) as Generated;
}
