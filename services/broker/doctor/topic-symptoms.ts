import { isJournal } from '../../../lib/jobs/names.js';
import type { TopicName } from '../../../lib/log/names.js';
import { counted } from '../../../lib/runtime/counted.js';
import { shellWord } from '../../../lib/runtime/shell.js';
import { Slices } from '../../../lib/runtime/slices.js';
import { storageOf } from '../admin/storage-stats.js';
import type { BrokerParts } from '../parts.js';
import { isLimited } from '../retention/limits.js';
import { isShared } from '../topic/consumer.js';
import { Topic } from '../topic/topic.js';
import type { Note, Symptom } from './chart.js';
import { KeySample } from './key-sample.js';
import { noConsumer, SubscriptionExaminer } from './subscription-symptoms.js';

const MEGABYTE = 2 ** 20;
/** A topic's size takes a read, so it is looked up again only once this share of the limit has been written. */
const RESIZE_SHARE = 0.01;
const SIZINGS_A_LOOK = 16;
const KEYS_STAND_MS = 600_000;

function stuckFeed(topic: TopicName, peer: string, backlog: number, why: string, state?: string): Symptom {
  return {
    kind: 'replication-stuck',
    subject: `${topic.full} to ${peer}`,
    topic,
    state,
    diagnose: () => ({
      cause: `Replication to ${peer} has stopped: ${why}.`,
      evidence: `${peer} lacks ${counted(backlog, 'entry', 'entries')}, and has confirmed none since.`,
      advice: "Nothing is lost while they wait, but a failover would miss them. See to both regions' replicators.",
      command: `geminga geo status ${shellWord(topic.full)} --peer=${shellWord(peer)}`,
    }),
  };
}

/** Looks at the topics that this broker owns. It loads none. */
export class TopicExaminer {
  readonly #subscriptions = new SubscriptionExaminer();
  readonly #sizes = new WeakMap<Topic, { readonly writtenBytes: number; readonly storedBytes: number }>();
  #sizings = 0;

  constructor(private readonly parts: BrokerParts) {}

  async examine(nowMs: number, note: Note): Promise<void> {
    const slices = new Slices();
    const unexplained = 'it does not answer';
    this.#sizings = 0;
    for await (const topic of this.parts.topics.walk(slices)) {
      // Its backlog is its job's state, and has a consumer only for moments.
      const isState = isJournal(topic.name);
      if ('peers' in topic) {
        if (isState) continue;
        const isReplicated = this.parts.catalog.peersOf(topic.name).length > 0;
        for (const owed of topic.subscriptions) note(noConsumer(topic.name, owed, isReplicated));
        for (const { name, backlog } of topic.peers) note(stuckFeed(topic.name, name, backlog, unexplained));
        continue;
      }
      const limit = topic.limits.ofProducers && topic.limits.publishStats().publishThrottledBy;
      if (typeof limit === 'string') note(throttled(topic.name, limit, topic.producers.meter.messagesPerSecond));
      if (isState || !(topic instanceof Topic)) continue;
      for (const { peer, entryBacklog, failure, peerVector } of topic.feeds.all) {
        if (entryBacklog > 0)
          note(stuckFeed(topic.name, peer, entryBacklog, failure || unexplained, [...peerVector].join()));
      }
      const durable = topic.subscriptions.all.filter(({ isDurable }) => isDurable);
      const isSpread = durable.some(({ group }) => group && isShared(group.type) && group.consumers.length > 1);
      topic.keySample = isSpread ? (topic.keySample ?? new KeySample()) : undefined;
      const verdict = topic.keySample?.judge(nowMs);
      const keys = verdict && nowMs - verdict.atMs < KEYS_STAND_MS ? verdict : undefined;
      for (const subscription of durable) {
        this.#subscriptions.examine(topic, subscription, keys, nowMs, note);
        if (slices.isOver) await slices.next();
      }
      if (!isLimited(topic.policies.retention)) this.#noteGrowth(topic, note);
    }
  }

  #noteGrowth(topic: Topic, note: Note): void {
    const limitBytes = this.parts.config.doctorTopicMegabytes * MEGABYTE;
    const { bytes: writtenBytes, bytesPerSecond } = topic.producers.meter;
    const known = this.#sizes.get(topic) ?? { writtenBytes: 0, storedBytes: 0 };
    if (writtenBytes - known.writtenBytes >= limitBytes * RESIZE_SHARE && this.#sizings++ < SIZINGS_A_LOOK) {
      this.#sizes.set(topic, { ...known, writtenBytes });
      // For the next look, since the other symptoms must be seen though etcd is down.
      storageOf(this.parts, topic).then(
        ({ totalBytes }) => this.#sizes.set(topic, { writtenBytes, storedBytes: totalBytes }),
        () => this.#sizes.set(topic, known),
      );
    }
    if (known.storedBytes < limitBytes) return;
    const { full, namespace } = topic.name;
    note({
      kind: 'no-retention',
      subject: full,
      topic: topic.name,
      isCertain: true,
      diagnose: () => ({
        cause: 'The topic has no retention, so it keeps every message for ever.',
        evidence: `It holds ${Math.round(known.storedBytes / MEGABYTE)} MiB, and takes ${Math.round(bytesPerSecond / 1024)} KiB a second.`,
        advice:
          'Unless all its history is wanted, set a retention. Acknowledged messages beyond it are removed for good.',
        command: `geminga admin namespaces set-retention ${shellWord(namespace)} --time 30d --size=-1`,
      }),
    });
  }
}

function throttled(topic: TopicName, limit: string, messagesPerSecond: number): Symptom {
  return {
    kind: 'throttled',
    subject: topic.full,
    topic,
    diagnose: () => ({
      cause: 'Producers send faster than a rate limit allows, so their sends wait or fail.',
      evidence: `They are held to ${limit}, and get ${Math.round(messagesPerSecond)} messages a second through.`,
      advice: 'Have them send less, or have a super-user raise that limit.',
      command: `geminga admin namespaces policies ${shellWord(topic.namespace)}`,
    }),
  };
}
