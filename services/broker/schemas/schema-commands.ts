import type { GetOrCreateSchema } from '../../../proto/generated/pulsar/GetOrCreateSchema.js';
import type { SchemaRequest } from '../../../proto/generated/pulsar/SchemaRequest.js';
import { TopicName } from '../../../lib/log/names.js';
import { backoffMs, pause } from '../../../lib/runtime/async.js';
import { BrokerError, toBrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import type { Connection } from '../protocol/connection.js';
import { REQUEST_BYTES, serve } from '../protocol/requests.js';
import { sizeOf, VERSION_MIN } from './definition.js';
import { versionToBytes, type StoredSchema } from './schema-registry.js';

/** Within the 30 s that clients give a request. */
const ARRIVAL_PATIENCE_MS = 20_000;
const ARRIVAL_POLL_MS_MAX = 500;
const RETRY_PAUSE_MS = 200;

/**
 * Clients that are told of no such version decode with their own schema instead, and Java's remembers that. So one
 * that another region may still send is waited for, and then refused only for now.
 */
async function findSchema(
  { schemas, catalog, region }: BrokerParts,
  { topic, schemaVersion }: SchemaRequest,
): Promise<StoredSchema> {
  const name = TopicName.parse(topic);
  if (schemaVersion.length !== 0 && schemaVersion.length !== 8) {
    throw new BrokerError('incompatibleSchema', `a schema's version has 8 bytes, not ${schemaVersion.length}`);
  }
  const asked = schemaVersion.length === 0 ? -1 : Number(schemaVersion.readBigInt64BE());
  const deadlineMs = performance.now() + ARRIVAL_PATIENCE_MS;
  for (let misses = 0; ; misses++) {
    const found = await schemas.get(name, asked === -1 ? undefined : asked);
    if (found) return found;
    if (asked < VERSION_MIN || catalog.peersOf(name).length === 0) {
      // This error is how the protocol says that a topic has no schema.
      throw new BrokerError('notFound', `${name.full} has no ${asked === -1 ? 'schema' : `schema ${asked}`}`);
    }
    if (performance.now() > deadlineMs || region.store.closed.aborted) {
      throw new BrokerError('tryAgain', `schema ${asked} of ${name.full} has not come from another region`);
    }
    await pause(backoffMs(misses, ARRIVAL_POLL_MS_MAX), region.store.closed);
  }
}

export function onGetSchema(connection: Connection, parts: BrokerParts, command: SchemaRequest): void {
  const { requestId } = command;
  serve(
    connection,
    async () => {
      const { body, version } = await findSchema(parts, command);
      const schema = { ...body, name: TopicName.parse(command.topic).base.local };
      return { getSchemaResponse: { requestId, schema, schemaVersion: versionToBytes(version) } };
    },
    (refusal) => ({ getSchemaResponse: { requestId, ...refusal } }),
  );
}

/** For a producer that sends with several schemas. Java's dead-letter producer asks it for plain bytes too. */
export function onGetOrCreateSchema(connection: Connection, parts: BrokerParts, command: GetOrCreateSchema): void {
  const { requestId, schema } = command;
  serve(
    connection,
    async () => {
      try {
        const topic = await parts.topics.serve(TopicName.parse(command.topic), 'never');
        const schemaVersion = await parts.schemas.admitProducer(topic, schema);
        return { getOrCreateSchemaResponse: { requestId, schemaVersion } };
      } catch (error) {
        // Java asks again at once after any other error.
        if (toBrokerError(error).kind !== 'incompatibleSchema') await pause(RETRY_PAUSE_MS);
        throw error;
      }
    },
    (refusal) => ({ getOrCreateSchemaResponse: { requestId, ...refusal } }),
    REQUEST_BYTES + (schema ? sizeOf(schema) : 0),
  );
}
