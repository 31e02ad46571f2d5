import type { MethodDefinition, PackageDefinition } from '@grpc/proto-loader';
import protobuf from 'protobufjs';

type Options = protobuf.IParseOptions & protobuf.IConversionOptions;

interface Conversions {
  readonly serialize: (value: object) => Buffer;
  readonly deserialize: (bytes: Buffer) => object;
}

function codecOf(type: protobuf.Type, options: Options): Conversions {
  return {
    serialize: (value) => type.encode(type.fromObject(value)).finish() as Buffer,
    deserialize: (bytes) => type.toObject(type.decode(bytes), options),
  };
}

function methodOf(
  service: protobuf.Service,
  { name, requestType, responseType, requestStream = false, responseStream = false }: protobuf.Method,
  options: Options,
): Omit<MethodDefinition<object, object>, 'requestType' | 'responseType' | 'options'> {
  const request = codecOf(service.lookupType(requestType), options);
  const response = codecOf(service.lookupType(responseType), options);
  return {
    path: `/${service.fullName.slice(1)}/${name}`,
    originalName: name.charAt(0).toLowerCase() + name.slice(1),
    requestStream,
    responseStream,
    requestSerialize: request.serialize,
    requestDeserialize: request.deserialize,
    responseSerialize: response.serialize,
    responseDeserialize: response.deserialize,
  };
}

function entriesOf(item: protobuf.ReflectionObject, options: Options): [string, object][] {
  const name = item.fullName.slice(1);
  // grpc-js takes whatever has no `format` for a service.
  if (item instanceof protobuf.Type) return [[name, { format: 'message', ...codecOf(item, options) }]];
  if (item instanceof protobuf.Service) {
    return [[name, Object.fromEntries(item.methodsArray.map((one) => [one.name, methodOf(item, one, options)]))]];
  }
  return item instanceof protobuf.Namespace ? item.nestedArray.flatMap((inner) => entriesOf(inner, options)) : [];
}

/**
 * The messages and services as `@grpc/proto-loader` gives them, but without descriptors. Only gRPC's reflection reads
 * those, and making them is half the cost of loading.
 */
export function definitionsOf(root: protobuf.Root, options: Options): PackageDefinition {
  return Object.fromEntries(entriesOf(root, options)) as PackageDefinition;
}

/** In the bundles, etcd3 calls this in place of `@grpc/proto-loader`'s. */
export function loadSync(file: string, options: Options): PackageDefinition {
  return definitionsOf(new protobuf.Root().loadSync(file, options), options);
}
