import { TopicName } from '../../lib/log/names.js';
import { changesPlans } from '../../lib/metadata/sharing.js';
import { keepRunning, pause } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { governedPrefix, isReplicatedWith, type LocalRegion } from './local-region.js';
import { WakeLine } from './wake-line.js';
import { WorkList } from './work-list.js';

const TOPICS_PER_FRAME_MAX = 500;
/** Between rounds of waking dropped topics, so that one which cannot be loaded is not tried without rest. */
const RETRY_MS = 200;

/** Has brokers load the topics that may owe the peer something, since a topic that is not loaded cannot speak up. */
export class Waker {
  /** By the broker's incarnation: the way to wake topics there, while its feed is open. */
  readonly #feeds = new Map<string, WakeLine>();
  /** Of the settings whose topics are to be woken. */
  readonly #settings: WorkList;
  readonly #topics: WorkList;
  /** Whether a topic has been passed over since everything was last woken. */
  #hasPassedOver = false;

  constructor(
    private readonly local: LocalRegion,
    private readonly peer: string,
  ) {
    this.#settings = new WorkList(local.signal);
    this.#topics = new WorkList(local.signal);
    const stopListening = local.settings.onChange((name, row, previous) => {
      if (changesPlans(row?.value, previous?.value)) this.#settings.add(name);
    });
    local.signal.addEventListener('abort', stopListening);
    // A broker that hands a shard over names the topics that it drops, but only on an open feed.
    local.shardMap.shards.onChange((_name, _row, previous) => {
      if (previous && this.#hasPassedOver) this.wakeAll();
    });
    this.#work(this.#settings, 1, ([setting = '']) => this.#wakeUnder(setting));
    this.#work(this.#topics, TOPICS_PER_FRAME_MAX, async (paths) => {
      await pause(RETRY_MS, local.signal);
      await this.#wake(paths);
    });
  }

  addFeed(incarnation: string, send: (paths: string[]) => void): WakeLine {
    const line: WakeLine = new WakeLine(send, this.wakeAll.bind(this), () => {
      if (this.#feeds.get(incarnation) === line) this.#feeds.delete(incarnation);
    });
    this.#feeds.set(incarnation, line);
    this.wakeAll();
    return line;
  }

  wakeAll(): void {
    this.#hasPassedOver = false;
    for (const { name } of this.local.settings.rows()) {
      if (name.startsWith('namespaces/')) this.#settings.add(name);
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

  async #wakeUnder(setting: string): Promise<void> {
    const prefix = governedPrefix(this.local, setting, this.peer);
    if (this.#feeds.size === 0 || prefix === undefined) return;
    const paths: string[] = [];
    for await (const { name } of this.local.region.topics.scan(prefix)) {
      if (paths.push(name) === TOPICS_PER_FRAME_MAX) await this.#wake(paths.splice(0));
    }
    await this.#wake(paths);
  }

  /** A topic whose owner has no open feed is passed over, until that feed opens, the owner dies or a shard moves. */
  async #wake(paths: readonly string[]): Promise<void> {
    const { shardMap } = this.local;
    const byOwner = new Map<string, string[]>();
    for (const path of paths) {
      if (!isReplicatedWith(this.local, path, this.peer)) continue;
      const { incarnation } = (await shardMap.ownerOf(shardMap.shardOf(TopicName.parse(path)))).value;
      const owned = byOwner.get(incarnation);
      if (owned) owned.push(path);
      else byOwner.set(incarnation, [path]);
    }
    for (const [incarnation, owned] of byOwner) {
      const isSent = await this.#feeds.get(incarnation)?.wake(owned);
      if (!isSent) this.#hasPassedOver = true;
    }
  }
}
