import assert from 'node:assert/strict';
import path from 'node:path';
import type { Message } from '../../../client/index.js';
import { eventually } from '../../support/eventually.js';
import { HistoryFile, type Event, type Recorder } from '../history.js';
import { sighting } from '../payloads.js';
import { keyOf, nameOf } from '../violations.js';
import { PATIENCE_MS } from '../workload.js';
import { SUBSCRIPTIONS, topicOf, type TopicPlan } from './topics.js';

export const READER_COUNT = 2;

const perSubscription = () => SUBSCRIPTIONS.map(() => new Set<number>());

/** One topic's history, and what the run needs in order to know when to go on. The checker uses only the first. */
export class TopicRecord implements Recorder {
  readonly topic: string;
  readonly history: HistoryFile;
  /** Each message that has had a receipt. */
  readonly receipted: number[] = [];
  /** By site. */
  readonly receiptCounts = new Map<number, number>();
  /** What has been sent, and is still to be, for each subscription or reader. */
  readonly #open = {
    delivered: perSubscription(),
    acked: perSubscription(),
    followed: Array.from({ length: READER_COUNT }, () => new Set<number>()),
  };

  constructor(
    readonly plan: TopicPlan,
    folder: string,
  ) {
    this.topic = topicOf(plan);
    this.history = new HistoryFile(path.join(folder, path.basename(plan.namespace)));
  }

  sight(kind: Event['kind'], message: Message): Event {
    return sighting(kind, this.topic, message, this.plan.sizeOf);
  }

  record(event: Event): void {
    this.history.record(event);
    const { kind, subscription = 0, consumer = 0, site = 0 } = event;
    const key = keyOf(event);
    if (kind === 'sent') {
      for (const open of Object.values(this.#open).flat()) open.add(key);
    } else if (kind === 'receipted' || kind === 'receiptedAfterMove') {
      this.receipted.push(key);
      this.receiptCounts.set(site, (this.receiptCounts.get(site) ?? 0) + 1);
    } else if (kind === 'delivered' || kind === 'acked' || kind === 'followed') {
      this.#open[kind][kind === 'followed' ? consumer : subscription]?.delete(key);
    }
  }

  /** Resolves once that has happened to each of the messages, on every subscription or for every reader. */
  async awaitAll(kind: 'delivered' | 'acked' | 'followed', messages: ReadonlySet<number>): Promise<void> {
    for (const [index, open] of this.#open[kind].entries()) {
      const who = kind === 'followed' ? `reader ${index}` : (SUBSCRIPTIONS[index]?.name ?? '');
      await eventually(() => {
        const left = [...open].filter((key) => messages.has(key));
        const examples = left.slice(0, 3).map(nameOf).join(', ');
        assert(left.length === 0, `${who} on ${this.topic} is stuck with ${left.length} not ${kind}: ${examples}`);
      }, PATIENCE_MS);
    }
  }
}
