import type { WatchTopics } from '../../../proto/generated/pulsar/WatchTopics.js';
import type { WatchTopicsClose } from '../../../proto/generated/pulsar/WatchTopicsClose.js';
import { TopicName } from '../../../lib/log/names.js';
import type { Region } from '../../../lib/metadata/region.js';
import { BrokerError } from '../errors.js';
import type { Connection } from './connection.js';
import { serveRequest } from './requests.js';
import type { TopicLists } from './topic-lists.js';
import { TopicWatcher, type NameBudget } from './topic-watcher.js';

const WATCHERS_PER_CONNECTION_MAX = 1000;
const WATCHERS_MAX = 10_000;
/** Each takes a connection to etcd. */
const NAMESPACES_MAX = 256;
const NAME_BYTES_MAX = 64 << 20;

interface WatchedNamespace {
  readonly watchers: Set<TopicWatcher>;
  readonly followed: Promise<void>;
  readonly ending: AbortController;
}

/** A broker's topic watchers. It follows a namespace's topics only while one of them asks. */
export class TopicWatchers {
  readonly #namespaces = new Map<string, WatchedNamespace>();
  readonly #byConnection = new Map<Connection, Map<string, TopicWatcher>>();
  readonly #budget: NameBudget = { freeBytes: NAME_BYTES_MAX };
  #count = 0;

  constructor(
    private readonly topics: Region['topics'],
    private readonly lists: TopicLists,
  ) {}

  onWatch(connection: Connection, command: WatchTopics): void {
    const { requestId, watcherId, namespace } = command;
    serveRequest(connection, requestId, async () => {
      this.#close(connection, watcherId);
      const own = this.#byConnection.get(connection) ?? new Map<string, TopicWatcher>();
      if (own.size >= WATCHERS_PER_CONNECTION_MAX || this.#count >= WATCHERS_MAX) {
        const limits = `${WATCHERS_PER_CONNECTION_MAX} topic watchers, and a broker ${WATCHERS_MAX}`;
        throw new BrokerError('notAllowed', `a connection has at most ${limits}`);
      }
      const watcher = new TopicWatcher(connection, command, this.lists, this.#budget);
      const isWanted = (): boolean => own.get(watcherId) === watcher;
      this.#byConnection.set(connection, own.set(watcherId, watcher));
      this.#count++;
      try {
        await this.lists.checkNamespace(namespace);
        if (!isWanted()) throw new BrokerError('notAllowed', `watcher ${watcherId} has been closed`);
        const { watchers, followed } = this.#namespaces.get(namespace) ?? this.#follow(namespace);
        watchers.add(watcher);
        await followed;
        await watcher.start();
      } catch (error) {
        if (isWanted()) this.#close(connection, watcherId);
        throw error;
      }
      return undefined;
    });
  }

  onClose(connection: Connection, { requestId, watcherId }: WatchTopicsClose): void {
    this.#close(connection, watcherId);
    connection.outbox.send({ success: { requestId } });
  }

  hasAny(connection: Connection): boolean {
    return !!this.#byConnection.get(connection)?.size;
  }

  closeAll(connection: Connection): void {
    for (const watcherId of this.#byConnection.get(connection)?.keys() ?? []) this.#close(connection, watcherId);
    this.#byConnection.delete(connection);
  }

  #close(connection: Connection, watcherId: string): void {
    const own = this.#byConnection.get(connection);
    const watcher = own?.get(watcherId);
    if (!own || !watcher) return;
    own.delete(watcherId);
    this.#count--;
    watcher.close();
    const watched = this.#namespaces.get(watcher.command.namespace);
    if (!watched?.watchers.delete(watcher) || watched.watchers.size > 0) return;
    watched.ending.abort();
    this.#namespaces.delete(watcher.command.namespace);
  }

  #follow(namespace: string): WatchedNamespace {
    if (this.#namespaces.size >= NAMESPACES_MAX) {
      throw new BrokerError('notAllowed', `a broker watches the topics of at most ${NAMESPACES_MAX} namespaces`);
    }
    const { topics } = this;
    const watchers = new Set<TopicWatcher>();
    const ending = new AbortController();
    const followed = topics.store.follow(
      topics.key(`${namespace}/`),
      {
        wantsChangesOnly: true,
        reset() {
          for (const watcher of watchers) watcher.noteMissedChanges();
        },
        change(key, value) {
          const topic = TopicName.parse(key.slice(topics.prefix.length));
          if (topic.isPersistent) for (const watcher of watchers) watcher.noteChange(topic.full, value !== undefined);
        },
      },
      ending.signal,
    );
    const watched = { watchers, followed, ending };
    this.#namespaces.set(namespace, watched);
    return watched;
  }
}
