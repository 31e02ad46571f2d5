import type { Brokers } from './brokers.js';
import { ClientError, hasCode } from './errors.js';
import { tell } from './listeners.js';
import type { Message } from './message.js';
import { Reader } from './reader.js';

export interface TableViewOptions {
  topic: string;
  /** Called for each message with a key, those read at the start too. The value is undefined for a removal. */
  onChange?: (key: string, value: Buffer | undefined) => void;
}

/** The latest value of each key of a topic, in memory, kept up to date. */
export class TableView implements Iterable<[string, Buffer]> {
  readonly #values = new Map<string, Buffer>();

  private constructor(
    private readonly reader: Reader,
    private readonly options: TableViewOptions,
  ) {}

  /** @internal */
  static async open(brokers: Brokers, options: TableViewOptions, onClosed: () => void): Promise<TableView> {
    const reader = await Reader.open(
      brokers,
      { topic: options.topic, start: 'earliest', readCompacted: true },
      onClosed,
    );
    const view = new TableView(reader, options);
    try {
      for await (const message of reader.backlog()) view.#apply(message);
    } catch (error) {
      await reader.close();
      throw error;
    }
    void view.#follow(brokers);
    return view;
  }

  get size(): number {
    return this.#values.size;
  }

  get(key: string): Buffer | undefined {
    return this.#values.get(key);
  }

  has(key: string): boolean {
    return this.#values.has(key);
  }

  [Symbol.iterator](): Iterator<[string, Buffer]> {
    return this.#values.entries();
  }

  /** The values stay as they are. */
  close(): Promise<void> {
    return this.reader.close();
  }

  async #follow(brokers: Brokers): Promise<void> {
    for (;;) {
      try {
        this.#apply(await this.reader.receive());
      } catch (error) {
        if (!hasCode(error, 'ended')) brokers.report(error);
        // Past a message that cannot be read there are others.
        if (!(error instanceof ClientError && error.messageId !== undefined)) return;
      }
    }
  }

  /** As in compaction, an empty value removes the key. */
  #apply({ key, data }: Message): void {
    if (key === undefined) return;
    // A copy, or the value would keep all that was read with it in memory.
    const value = data.length === 0 ? undefined : Buffer.from(data);
    if (value === undefined) this.#values.delete(key);
    else this.#values.set(key, value);
    tell(this.options.onChange, key, value);
  }
}
