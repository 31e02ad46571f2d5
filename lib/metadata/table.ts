import type { Codec } from '../../proto/load.js';
import { scanPages, type Guard, type MetadataStore, type Put, type Stored } from './store.js';

export interface Row<Value> extends Stored<Value> {
  /** The key without the table's prefix. */
  readonly name: string;
}

/** The keys under one prefix, all holding one kind of record. A row is its own guard. */
export class Table<Value> {
  constructor(
    readonly store: MetadataStore,
    readonly prefix: string,
    private readonly codec: Codec<Partial<Value>, Value>,
    /** Whether its keys last only while their writers live. */
    readonly isHeld = false,
  ) {}

  key(name: string): string {
    return this.prefix + name;
  }

  decode({ key, value, revision }: Stored): Row<Value> {
    return { key, name: key.slice(this.prefix.length), value: this.codec.deserialize(value), revision };
  }

  async get(name: string): Promise<Row<Value> | undefined> {
    const stored = await this.store.get(this.key(name));
    return stored && this.decode(stored);
  }

  async first(namePrefix: string): Promise<Row<Value> | undefined> {
    const prefix = this.key(namePrefix);
    const [stored] = (await this.store.page(prefix, prefix, 1)).items;
    return stored && this.decode(stored);
  }

  async *scan(namePrefix = ''): AsyncGenerator<Row<Value>> {
    for await (const { items } of scanPages(this.store, this.key(namePrefix))) {
      for (const stored of items) yield this.decode(stored);
    }
  }

  async list(namePrefix = ''): Promise<Row<Value>[]> {
    const rows: Row<Value>[] = [];
    for await (const row of this.scan(namePrefix)) rows.push(row);
    return rows;
  }

  put(name: string, value: Partial<Value>): Put {
    return { key: this.key(name), value: this.codec.serialize(value) };
  }

  /** Holds while the key is as it was in `row`, or still missing. */
  guard(name: string, row: { readonly revision: number } | undefined): Guard {
    return { key: this.key(name), revision: row?.revision ?? 0 };
  }
}
