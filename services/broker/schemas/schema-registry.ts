import { setImmediate as nextTurn } from 'node:timers/promises';
import type { SchemaBody } from '../../../proto/generated/geminga/SchemaBody.js';
import type { SchemaHistory } from '../../../proto/generated/geminga/SchemaHistory.js';
import type { TopicName } from '../../../lib/log/names.js';
import type { Policies, SchemaCompatibility } from '../../../lib/metadata/policies.js';
import type { Region } from '../../../lib/metadata/region.js';
import { listSchemas, withSchema, type ListedSchema } from '../../../lib/metadata/schema-history.js';
import { schemaPathOf, SchemaStore } from '../../../lib/metadata/schema-store.js';
import { MetadataUnavailableError } from '../../../lib/metadata/store.js';
import { BrokerError } from '../errors.js';
import { rivalsUnder, strategyForConsumers, whyIncompatible } from './compatibility.js';
import { define, SCHEMA_TYPES, sizeOf, versionOf, type Definition } from './definition.js';
import { SchemaCache } from './schema-cache.js';

export const VERSIONS_MAX = 500;
export const TOPIC_SCHEMA_BYTES_MAX = 8 << 20;

/** A topic that is loaded. */
export interface SchemaTopic {
  readonly name: TopicName;
  readonly policies: Policies;
}

export interface StoredSchema extends ListedSchema {
  readonly body: SchemaBody;
}

export function takesAnySchema(schema: SchemaBody | null): boolean {
  return schema !== null && SCHEMA_TYPES[schema.type] === 'AUTO_CONSUME';
}

export function versionToBytes(version: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64BE(BigInt(version));
  return bytes;
}

function refusal(message: string): BrokerError {
  return new BrokerError('incompatibleSchema', message);
}

/** Decides which schemas a topic takes. Any broker may be asked, so every change is a compare-and-swap. */
export class SchemaRegistry {
  readonly store: SchemaStore;
  readonly #cache: SchemaCache;
  /** What a loaded topic's clients are judged by while the store is down. It ends with the topic, deleted or not. */
  readonly #lastSeen = new WeakMap<SchemaTopic, SchemaHistory>();

  constructor(private readonly region: Region) {
    this.store = new SchemaStore(region);
    this.#cache = new SchemaCache(this.store);
  }

  /** Resolves to the version that the producer puts in its messages, which is empty for plain bytes. */
  async admitProducer(topic: SchemaTopic, schema: SchemaBody | null): Promise<Buffer> {
    if (schema && schema.type > 0) {
      const offered = define(schema);
      return versionToBytes(await this.#admit(topic, await this.#listFor(topic), schema, offered));
    }
    if (topic.policies.isSchemaEnforced && (await this.#listFor(topic)).length > 0) {
      throw refusal(`${topic.name.full} has a schema, and its policy refuses producers without one`);
    }
    return Buffer.alloc(0);
  }

  /**
   * A consumer brings the first schema only to a topic that is not in use: one with no messages, no producers, and no
   * consumers but those that take any schema.
   */
  async admitConsumer(topic: SchemaTopic, schema: SchemaBody | null, isInUse: boolean): Promise<void> {
    if (!schema || schema.type <= 0 || takesAnySchema(schema)) return;
    const offered = define(schema);
    const listed = await this.#listFor(topic);
    const strategy = strategyForConsumers(topic.policies.schemaCompatibility);
    if (listed.length === 0 && !isInUse) {
      await this.#admit(topic, listed, schema, offered);
    } else if (listed.length === 0 && strategy !== 'ALWAYS_COMPATIBLE') {
      throw refusal(`${topic.name.full} is in use without a schema, so a consumer cannot give it one`);
    } else if (strategy !== 'ALWAYS_INCOMPATIBLE' || !(await this.#find(topic.name, listed, offered))) {
      await this.#check(topic.name, listed, offered, strategy);
    }
  }

  /** Adds the schema unless the topic has it. Resolves to the history that does. */
  async register(name: TopicName, body: SchemaBody, strategy: SchemaCompatibility): Promise<SchemaHistory> {
    const offered = define(body);
    const entry = { version: versionOf(offered), region: this.region.name, sizeBytes: sizeOf(body) };
    const path = schemaPathOf(name);
    const history = await this.store.rewrite(path, async (current) => {
      const listed = listSchemas(current);
      if (await this.#find(name, listed, offered)) return { history: current };
      const totalBytes = listed.reduce((sum, { sizeBytes }) => sum + sizeBytes, entry.sizeBytes);
      if (listed.length >= VERSIONS_MAX || totalBytes > TOPIC_SCHEMA_BYTES_MAX) {
        throw refusal(`a topic has at most ${VERSIONS_MAX} schemas, of ${TOPIC_SCHEMA_BYTES_MAX} bytes in all`);
      }
      await this.#check(name, listed, offered, strategy);
      return {
        history: withSchema(current, { ...entry, timeMs: Date.now() }),
        added: { version: entry.version, body },
      };
    });
    return this.#cache.noteHistory(path, history);
  }

  /** Throws unless the schema could follow those that the topic has. */
  async check(name: TopicName, body: SchemaBody, strategy: SchemaCompatibility): Promise<void> {
    const offered = define(body);
    const listed = await this.list(name);
    if (listed.at(-1)?.version !== versionOf(offered)) await this.#check(name, listed, offered, strategy);
  }

  /** Oldest first. */
  async list(name: TopicName): Promise<ListedSchema[]> {
    return listSchemas(await this.#cache.history(schemaPathOf(name)));
  }

  /** By its version or its ordinal, or else the latest. */
  async get(name: TopicName, number?: number): Promise<StoredSchema | undefined> {
    const listed = await this.list(name);
    const found = listed.findLast(({ version, ordinal }) => [undefined, version, ordinal].includes(number));
    return found && this.withBody(name, found);
  }

  async withBody(name: TopicName, listed: ListedSchema): Promise<StoredSchema> {
    return { ...listed, body: await this.#cache.body(schemaPathOf(name), listed) };
  }

  async #listFor(topic: SchemaTopic): Promise<ListedSchema[]> {
    const path = schemaPathOf(topic.name);
    const history = await this.store.history(path).then(
      (current) => this.#cache.noteHistory(path, current),
      (error: unknown) => {
        const known = this.#lastSeen.get(topic);
        if (known && error instanceof MetadataUnavailableError) return known;
        throw error;
      },
    );
    this.#lastSeen.set(topic, history);
    return listSchemas(history);
  }

  async #admit(topic: SchemaTopic, listed: ListedSchema[], body: SchemaBody, offered: Definition): Promise<number> {
    const { name, policies } = topic;
    if (await this.#find(name, listed, offered)) return versionOf(offered);
    if (!policies.maySchemaAutoUpdate) {
      throw refusal(`${name.full} does not have this schema, and its policy lets only the admin API add one`);
    }
    const history = await this.register(name, body, policies.schemaCompatibility);
    this.#lastSeen.set(topic, history);
    // Reads the body back, so that it is at hand in an outage.
    await this.#find(name, listSchemas(history), offered);
    return versionOf(offered);
  }

  async #find(name: TopicName, listed: ListedSchema[], offered: Definition): Promise<ListedSchema | undefined> {
    const version = versionOf(offered);
    const found = listed.find((one) => one.version === version);
    if (found && define((await this.withBody(name, found)).body).digest !== offered.digest) {
      throw refusal(`the schema hashes like version ${found.ordinal} of ${name.full}: add any property to its root`);
    }
    return found;
  }

  async #check(
    name: TopicName,
    listed: ListedSchema[],
    offered: Definition,
    strategy: SchemaCompatibility,
  ): Promise<void> {
    for (const rival of rivalsUnder(strategy, listed)) {
      const fault = whyIncompatible(offered, define((await this.withBody(name, rival)).body), strategy);
      if (fault)
        throw refusal(
          `under ${strategy}, the schema conflicts with version ${rival.ordinal} of ${name.full}: ${fault}`,
        );
      // A long history must not hold up the broker's other topics.
      await nextTurn();
    }
  }
}
