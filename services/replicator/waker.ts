import { TopicName } from '../../lib/log/names.js';
import { keepRunning, pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { isReplicatedWith, namespaceOf, type LocalRegion } from './local-region.js';
import { WorkList } from './work-list.js';

const TOPICS_PER_FRAME_MAX = 500;
/** Between rounds of waking dropped topics, so that one which cannot be loaded is not tried without rest. */
const RETRY_MS = 200;

/** Has brokers load the topics that may owe the peer something, since a topic that is not loaded cannot speak up. */
export class Waker {
  /** By the broker's incarnation: the way to wake topics there, while its feed is open. */
  readonly #feeds = new Map<string, (paths: string[]) => void>();
  readonly #namespaces: WorkList;
  readonly #topics: WorkList;

  constructor(
    private readonly local: LocalRegion,
    private readonly peer: string,
  ) {
    this.#namespaces = new WorkList(local.signal);
    this.#topics = new WorkList(local.signal);
    local.settings.onChange((name) => {
      if (name.startsWith('namespaces/')) this.#namespaces.add(name.slice('namespaces/'.length));
    });
    this.#work(this.#namespaces, 1, ([namespace = '']) => this.#wakeNamespace(namespace));
    this.#work(this.#topics, TOPICS_PER_FRAME_MAX, async (paths) => {
      await pause(RETRY_MS, local.signal);
      await this.#wake(paths);
    });
  }

  /** Returns the way to say that the feed has closed. */
  addFeed(incarnation: string, wake: (paths: string[]) => void): () => void {
    this.#feeds.set(incarnation, wake);
    this.wakeAll();
    return () => {
      if (this.#feeds.get(incarnation) === wake) this.#feeds.delete(incarnation);
    };
  }

  wakeAll(): void {
    for (const { name } of this.local.settings.rows()) {
      if (name.startsWith('namespaces/')) this.#namespaces.add(name.slice('namespaces/'.length));
    }
  }

  wakeTopic(path: string): void {
    this.#topics.add(path);
  }

  #work(list: WorkList, countMax: number, handle: (names: string[]) => Promise<void>): void {
    const workOn = async (): Promise<never> => {
      for (;;) {
        const names = await list.take(countMax);
        try {
          await handle(names);
        } catch (error) {
          for (const name of names) list.add(name);
          throw error;
        }
      }
    };
    void keepRunning(this.local.signal, workOn, (error, failures) => {
      if (failures === 0) this.local.logger.warn(`cannot wake topics: ${messageOf(error)}`);
    });
  }

  async #wakeNamespace(namespace: string): Promise<void> {
    if (this.#feeds.size === 0 || !isReplicatedWith(this.local, namespace, this.peer)) return;
    const paths: string[] = [];
    for await (const { name } of this.local.region.topics.scan(`${namespace}/`)) {
      if (paths.push(name) === TOPICS_PER_FRAME_MAX) await this.#wake(paths.splice(0));
    }
    await this.#wake(paths);
  }

  /** A topic whose owner has no open feed is passed over: that feed's opening, or the owner's death, wakes everything. */
  async #wake(paths: readonly string[]): Promise<void> {
    const { shardMap } = this.local;
    const byOwner = new Map<string, string[]>();
    for (const path of paths) {
      if (!isReplicatedWith(this.local, namespaceOf(path), this.peer)) continue;
      const { incarnation } = (await shardMap.ownerOf(shardMap.shardOf(TopicName.parse(path)))).value;
      const owned = byOwner.get(incarnation);
      if (owned) owned.push(path);
      else byOwner.set(incarnation, [path]);
    }
    for (const [incarnation, owned] of byOwner) this.#feeds.get(incarnation)?.(owned);
  }
}
