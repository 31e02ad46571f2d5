import type { SchemaBody } from '../../proto/generated/geminga/SchemaBody.js';
import type { SchemaHistory } from '../../proto/generated/geminga/SchemaHistory.js';
import type { SchemaPiece } from '../../proto/generated/geminga/SchemaPiece.js';
import { schemaProto } from '../../proto/schemas.js';
import type { TopicName } from '../log/names.js';
import { regionPrefix, type Region } from './region.js';
import { listSchemas, NO_SCHEMAS, SCHEMA_FORMAT_VERSION } from './schema-history.js';
import { commit, type Transaction } from './store.js';
import { Table } from './table.js';

/** A backup reads a thousand keys in one call, which takes 32 MiB. */
const PIECE_BYTES_MAX = 24 << 10;
/** etcd takes 128 operations in one transaction, and the largest body has 22 pieces. */
const DELETES_TARGET = 64;

export interface SchemaChange {
  /** Undefined removes the key. */
  readonly history: SchemaHistory | undefined;
  /** Of the one version that the history gains, if it gains one. */
  readonly added?: { readonly version: number; readonly body: SchemaBody };
}

/** False if a guard failed. */
type Committer = (transaction: Transaction) => Promise<boolean>;

/** Partitions share their topic's schemas. So does a non-persistent namesake, since the admin API cannot tell it apart. */
export function schemaPathOf({ namespace, base }: TopicName): string {
  return `${namespace}/${base.local}`;
}

function bodyPrefix(path: string, version: number): string {
  return `${path}/${version}/`;
}

/** A region's schemas, by `schemaPathOf`. No process mirrors them. A body is written and removed with its entry. */
export class SchemaStore {
  readonly histories: Table<SchemaHistory>;
  readonly #pieces: Table<SchemaPiece>;

  constructor({ store, name }: Pick<Region, 'store' | 'name'>) {
    this.histories = new Table(store, `${regionPrefix(name)}schemas/`, schemaProto.SchemaHistory);
    this.#pieces = new Table(store, `${regionPrefix(name)}schema-bodies/`, schemaProto.SchemaPiece);
  }

  async history(path: string): Promise<SchemaHistory> {
    return checkHistoryFormat((await this.histories.get(path))?.value ?? NO_SCHEMAS);
  }

  async body(path: string, version: number): Promise<SchemaBody | undefined> {
    const pieces = (await this.#pieces.list(bodyPrefix(path, version))).map(({ value }) => value.piece);
    return pieces.length === 0 ? undefined : schemaProto.SchemaBody.deserialize(Buffer.concat(pieces));
  }

  /** Compare-and-swap until it holds. Resolves to the history as it then is. */
  async rewrite(
    path: string,
    decide: (current: SchemaHistory) => SchemaChange | Promise<SchemaChange>,
    write: Committer = async (transaction) => (await commit(this.histories.store, transaction)) !== undefined,
  ): Promise<SchemaHistory> {
    const { histories } = this;
    for (;;) {
      const row = await histories.get(path);
      const current = checkHistoryFormat(row?.value ?? NO_SCHEMAS);
      const change = await decide(current);
      const next = change.history ?? NO_SCHEMAS;
      const isSame = histories.put(path, next).value.equals(histories.put(path, current).value);
      if (change.history ? isSame : !row) return next;
      const kept = new Set(next.entries.map(({ version }) => version));
      const dropped = listSchemas(current).flatMap(({ version }) => (kept.has(version) ? [] : [version]));
      const part = await this.#firstKeys(path, dropped);
      const isWhole = part.versions.length === dropped.length;
      const transaction = this.#transaction(
        path,
        isWhole ? change : { history: without(current, part.versions) },
        part.keys,
      );
      const isWritten = await write({ guards: [histories.guard(path, row)], ...transaction });
      if (isWritten && isWhole) return next;
    }
  }

  /** Leaves no trace, so a peer that has them would bring them back. `commitOrThrow` is for an owner's guard. */
  async drop(path: string, commitOrThrow?: (transaction: Transaction) => Promise<void>): Promise<void> {
    const write: Committer | undefined = commitOrThrow && ((change) => commitOrThrow(change).then(() => true));
    await this.rewrite(path, () => ({ history: undefined }), write);
  }

  /** For those that no topic took with it: uploaded ahead of one, or registered by a non-persistent one. */
  async dropNamespace(namespace: string): Promise<void> {
    for await (const { name } of this.histories.scan(`${namespace}/`)) await this.drop(name);
  }

  /** The keys of the first few versions: as many as one transaction can remove. */
  async #firstKeys(path: string, versions: readonly number[]): Promise<{ versions: number[]; keys: string[] }> {
    const taken = { versions: [] as number[], keys: [] as string[] };
    for (const version of versions) {
      if (taken.keys.length >= DELETES_TARGET) break;
      taken.versions.push(version);
      for (const { key } of await this.#pieces.list(bodyPrefix(path, version))) taken.keys.push(key);
    }
    return taken;
  }

  #transaction(path: string, { history, added }: SchemaChange, deletes: readonly string[]): Transaction {
    if (!history) return { deletes: [this.histories.key(path), ...deletes] };
    const puts = [this.histories.put(path, history)];
    if (!added) return { puts, deletes };
    const bytes = schemaProto.SchemaBody.serialize(added.body);
    for (let index = 0; index * PIECE_BYTES_MAX < bytes.length; index++) {
      const piece = bytes.subarray(index * PIECE_BYTES_MAX, (index + 1) * PIECE_BYTES_MAX);
      puts.push(this.#pieces.put(bodyPrefix(path, added.version) + String(index).padStart(2, '0'), { piece }));
    }
    return { puts, deletes };
  }
}

function without(history: SchemaHistory, versions: readonly number[]): SchemaHistory {
  const entries = history.entries.filter(({ version }) => !versions.includes(version));
  return { ...history, entries, firstOrdinal: history.firstOrdinal + versions.length };
}

export function checkHistoryFormat(history: SchemaHistory): SchemaHistory {
  if (history.formatVersion === SCHEMA_FORMAT_VERSION) return history;
  throw new Error(`a topic's schemas have format ${history.formatVersion}, which only a later release can read`);
}
