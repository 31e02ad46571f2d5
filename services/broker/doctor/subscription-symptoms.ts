import type { TopicName } from '../../../lib/log/names.js';
import { sequenceIn } from '../../../lib/log/vector.js';
import { counted } from '../../../lib/runtime/counted.js';
import { shellWord } from '../../../lib/runtime/shell.js';
import type { Owed } from '../ownership/dormant-topics.js';
import type { ConsumerGroup } from '../topic/consumer-group.js';
import type { Consumer } from '../topic/consumer.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import type { Note, Symptom } from './chart.js';
import type { KeyVerdict } from './key-sample.js';

const REFUSALS_MIN = 3;
const STORM_PER_SECOND_MIN = 10;
/** A client that keeps trying waits up to a minute between tries. */
const REFUSAL_STANDS_MS = 90_000;

/** A subscription's counters at one look. */
interface Counters {
  readonly atMs: number;
  readonly acks: number;
  readonly redelivered: number;
  readonly peerAcks: number;
}

type Place = Pick<Symptom, 'subject' | 'topic'>;

function placeOf(topic: TopicName, subscription: string): Place {
  return { subject: `${topic.full} ${subscription}`, topic };
}

function commandOn({ full }: TopicName, subscription: string, verb: string): string {
  return `geminga admin topics ${verb} ${shellWord(full)} --subscription=${shellWord(subscription)}`;
}

export function statsCommand({ full }: TopicName): string {
  return `geminga admin topics stats ${shellWord(full)}`;
}

function nameOf({ identity: { name, link } }: Consumer): string {
  return `Consumer ${JSON.stringify(name)} at ${link.address}`;
}

export function noConsumer(
  topic: TopicName,
  { name: subscription, backlog }: Owed,
  isReplicated: boolean,
  state?: number,
): Symptom {
  return {
    kind: 'no-consumer',
    ...placeOf(topic, subscription),
    state,
    diagnose: () => ({
      cause: 'The subscription has a backlog, and no one consumes it.',
      evidence: `It is owed ${counted(backlog, 'entry', 'entries')}, and has no consumer here${isReplicated ? '. No other region sends acks' : ''}.`,
      advice: 'Start its consumers. If it is no longer needed, delete it, which gives its backlog up.',
      // Its consumers may be idle in another region, and an unsubscribe would reach there.
      command: isReplicated ? statsCommand(topic) : commandOn(topic, subscription, 'unsubscribe'),
    }),
  };
}

/** Looks at durable subscriptions. It remembers their counters from one look to the next. */
export class SubscriptionExaminer {
  readonly #counters = new WeakMap<Subscription, Counters>();
  readonly #marks = new WeakMap<Consumer, { readonly mark: string; readonly sinceMs: number }>();

  examine(topic: Topic, subscription: Subscription, keys: KeyVerdict | undefined, nowMs: number, note: Note): void {
    const { group, backlog } = subscription;
    if (group) {
      const seen = { topic, subscription, group, backlog, nowMs, place: placeOf(topic.name, subscription.name) };
      const counters = {
        atMs: nowMs,
        acks: subscription.acks.idCount,
        redelivered: subscription.redeliveredEntries,
        peerAcks: subscription.peerAcks?.count ?? 0,
      };
      const before = this.#counters.get(subscription);
      this.#counters.set(subscription, counters);
      noteRefusals(seen, note);
      if (backlog > 0 && !noteBlockage(seen, this.#stillest(group, nowMs), note)) noteHole(seen, note);
      if (before) noteTraffic(seen, before, counters, note);
      if (keys && group.consumers.length > 1) noteKeys(seen, keys, note);
    } else if (backlog > 0) {
      const { name, peerAcks } = subscription;
      note(noConsumer(topic.name, { name, backlog }, topic.isReplicated(name), peerAcks?.count ?? 0));
    }
  }

  /** Under a backlog every consumer waits now and then. This one has neither been sent nor acked anything for longest. */
  #stillest(group: ConsumerGroup, nowMs: number): Still | undefined {
    let stillest: Still | undefined;
    for (const consumer of group.active ? [group.active] : group.consumers) {
      if (consumer.permits > 0 && !consumer.isBlockedOnUnacked && !group.isBlockedOnUnacked) continue;
      const mark = `${consumer.meter.messages} ${consumer.unacked.size} ${consumer.unackedMessages}`;
      const before = this.#marks.get(consumer);
      const sinceMs = before?.mark === mark ? before.sinceMs : nowMs;
      this.#marks.set(consumer, { mark, sinceMs });
      if (sinceMs < (stillest?.sinceMs ?? nowMs)) stillest = { consumer, sinceMs };
    }
    return stillest;
  }
}

interface Still {
  readonly consumer: Consumer;
  readonly sinceMs: number;
}

interface Seen {
  readonly topic: Topic;
  readonly subscription: Subscription;
  readonly group: ConsumerGroup;
  readonly backlog: number;
  readonly nowMs: number;
  readonly place: Place;
}

function noteRefusals({ topic, group: { refusals, consumers, type }, nowMs, place }: Seen, note: Note): void {
  const [holder] = consumers;
  if (type !== 'Exclusive' || !holder || !refusals) return;
  if (refusals.count < REFUSALS_MIN || nowMs - refusals.atMs > REFUSAL_STANDS_MS) return;
  note({
    kind: 'exclusive-refusals',
    ...place,
    isCertain: true,
    diagnose: () => ({
      cause: 'The subscription is Exclusive, so it turns away every consumer but its first.',
      evidence: `${nameOf(holder)} holds it. ${counted(refusals.count, 'try was', 'tries were')} refused, the last from ${refusals.address}.`,
      advice: 'Give the consumers the type Failover or Shared, or a subscription each.',
      command: statsCommand(topic.name),
    }),
  });
}

/** Says whether a consumer is held up, which would explain a hole too. */
function noteBlockage(
  { topic, subscription, group, backlog, place }: Seen,
  still: Still | undefined,
  note: Note,
): boolean {
  if (!still || backlog <= group.consumers.reduce((held, { unacked }) => held + unacked.size, 0)) return false;
  const { consumer, sinceMs } = still;
  if (group.isBlockedOnUnacked || consumer.isBlockedOnUnacked) {
    const [whose, holder, { unackedMessages }] = group.isBlockedOnUnacked
      ? ['subscription', 'Its consumers have', group]
      : ['consumer', `${nameOf(consumer)} has`, consumer];
    note({
      kind: 'unacked-limit',
      ...place,
      state: group.isBlockedOnUnacked ? `${subscription.meter.messages} ${unackedMessages}` : sinceMs,
      diagnose: () => ({
        cause: `The ${whose} is at its limit of unacknowledged messages, and is sent no more.`,
        evidence: `${holder} ${counted(unackedMessages, 'message')} unacknowledged, and ${counted(backlog, 'entry is', 'entries are')} owed.`,
        advice: 'Have the application acknowledge every message, also those that fail. Or raise the limit.',
        command: `geminga admin namespaces set-max-unacked-messages-per-${whose} ${shellWord(topic.name.namespace)} -c ${2 * unackedMessages}`,
      }),
    });
  } else {
    note({
      kind: 'out-of-permits',
      ...place,
      state: sinceMs,
      diagnose: () => ({
        cause: 'A consumer asks for no more messages: its application has stopped taking them from its queue.',
        evidence: `${nameOf(consumer)} has no permits after ${counted(consumer.meter.messages, 'message')}, and ${counted(backlog, 'entry is', 'entries are')} owed.`,
        advice: 'Find what that process is waiting for, or restart it. What it holds then goes to the others.',
        command: statsCommand(topic.name),
      }),
    });
  }
  return true;
}

function noteHole({ topic, subscription, backlog, place }: Seen, note: Note): void {
  // A message that is not due yet, or that compaction has removed, is a hole by design.
  if (topic.delays.hasIndex || topic.producers.hasNamedTimes || subscription.group?.active?.identity.readsCompacted)
    return;
  const passed = subscription.passedThrough();
  const [origin] =
    [...topic.reader.vector].find(
      ([one, last]) => subscription.cursor.backlog(new Map([[one, last]])) < last - sequenceIn(passed, one),
    ) ?? [];
  if (origin === undefined) return;
  note({
    kind: 'ack-hole',
    ...place,
    state: `${origin} ${sequenceIn(passed, origin)}`,
    diagnose: () => ({
      cause: 'One message is never acknowledged, while later ones are. It is sent again whenever its consumer leaves.',
      evidence: `It is owed ${counted(backlog, 'entry', 'entries')}. The first stays the same, and entries after it are acknowledged.`,
      advice:
        'Look at that message, and mend the consumer or give it a dead letter topic. "skip --count 1" gives it up.',
      command: commandOn(topic.name, subscription.name, 'peek-messages'),
    }),
  });
}

function noteTraffic({ topic, subscription, place }: Seen, before: Counters, now: Counters, note: Note): void {
  const [acks, redelivered] = [now.acks - before.acks, now.redelivered - before.redelivered];
  const seconds = (now.atMs - before.atMs) / 1000;
  if (redelivered > acks && redelivered >= STORM_PER_SECOND_MIN * seconds) {
    note({
      kind: 'redelivery-storm',
      ...place,
      diagnose: () => ({
        cause: 'Messages go round and round: consumers give them back, or time out, more often than they finish them.',
        evidence: `In ${seconds.toFixed(1)} s, ${counted(redelivered, 'entry', 'entries')} came back and ${counted(acks, 'was', 'were')} acknowledged.`,
        advice: 'Find why they fail. Give the consumers a dead letter policy, and a longer delay or time-out.',
        command: commandOn(topic.name, subscription.name, 'peek-messages'),
      }),
    });
  }
  if (acks > 0 && now.peerAcks > before.peerAcks) {
    const peer = subscription.peerAcks?.region ?? '';
    note({
      kind: 'two-regions',
      ...place,
      diagnose: () => ({
        cause: 'The subscription is consumed in two regions at once, so both may process the same message.',
        evidence: `In ${seconds.toFixed(1)} s, consumers here sent ${counted(acks, 'ack')}, and ${peer} sent acks of its own.`,
        advice: 'Point all its consumers at one region. If each region is to get every message, make it regional.',
        command: `${commandOn(topic.name, subscription.name, 'set-replicated-subscription-status')} --disable`,
      }),
    });
  }
}

function noteKeys({ topic, group, place }: Seen, keys: KeyVerdict, note: Note): void {
  const { entries, keyed, topKey, topCount } = keys;
  const common = { ...place, seenAtMs: keys.atMs };
  const command = statsCommand(topic.name);
  if (group.type === 'Shared' && keyed > entries / 2) {
    note({
      kind: 'keys-on-shared',
      ...common,
      diagnose: () => ({
        cause: 'Messages have keys, but a Shared subscription ignores them, so those of one key run out of order.',
        evidence: `${keyed} of ${entries} sampled entries have a key, and ${group.consumers.length} consumers take turns.`,
        advice: 'If the order within a key matters, give the consumers the type Key_Shared.',
        command,
      }),
    });
  }
  // With two consumers, one key may have half and do no harm.
  if (group.type === 'Key_Shared' && topCount > entries * Math.min(0.75, Math.max(0.25, 2 / group.consumers.length))) {
    note({
      kind: 'hot-key',
      ...common,
      diagnose: () => ({
        cause: 'One key has far more than its share of the messages, and only one consumer can take them.',
        evidence: `${topCount} of ${entries} sampled entries have the key ${JSON.stringify(topKey)}, among ${group.consumers.length} consumers.`,
        advice: 'Have the producers use a finer key. More consumers will not help.',
        command,
      }),
    });
  }
}
