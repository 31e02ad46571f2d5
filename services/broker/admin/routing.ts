import type { FastifyRequest } from 'fastify';
import { JOURNAL_SUBSCRIPTION } from '../../../lib/jobs/names.js';
import type { TopicName } from '../../../lib/log/names.js';
import { backoffMs, mapConcurrently, pause } from '../../../lib/runtime/async.js';
import { noteState } from '../audit/changes.js';
import { BrokerError } from '../errors.js';
import { redirectBase } from '../listeners/admin-choice.js';
import type { BrokerParts } from '../parts.js';
import { bodyOf, type PeerAnswer } from '../peers/peers.js';
import { countPartitions, findOwner } from '../protocol/discovery.js';
import type { ServedTopic } from '../topic/served-topic.js';
import type { Subscription } from '../topic/subscription.js';
import type { Topic } from '../topic/topic.js';
import { param, Redirect, subscriptionOf, topicOf, topicUrlPath } from './http.js';

const TOPICS_AT_ONCE = 16;
const REDIRECTS_MAX = 8;

export type RoutingParts = Pick<BrokerParts, 'catalog' | 'shardMap' | 'peers'>;

export interface TopicRequest {
  readonly method: string;
  /** What follows the topic's name in the URL. */
  readonly suffix: string;
  readonly body?: unknown;
  /** Statuses that count as having nothing to say. */
  readonly tolerated: readonly number[];
}

/** Returns on the topic's owner, and redirects anywhere else. The topic must not be a partitioned one. */
export async function requireOwner(parts: BrokerParts, request: FastifyRequest): Promise<TopicName> {
  const name = topicOf(request);
  // Two regions that were cut off may have given one name to a plain topic and to a partitioned one.
  if ((await countPartitions(parts, name, true)) > 0 && !(await parts.catalog.exists(name))) {
    throw new BrokerError('wrongKind', `${name.full} is partitioned: ask one of its partitions`);
  }
  const owner = await findOwner(parts, name);
  if (owner.incarnation !== parts.incarnation) throw new Redirect(redirectBase(parts, request, owner) + request.url);
  return name;
}

export async function openOwned(parts: BrokerParts, request: FastifyRequest): Promise<Topic> {
  return parts.topics.open(await requireOwner(parts, request), 'never');
}

/** For a request that reads or changes one of its subscriptions, or else all of them. */
export async function openSubscribed(parts: BrokerParts, request: FastifyRequest, only?: string): Promise<Topic> {
  const topic = await openOwned(parts, request);
  const mayTouchState = only === undefined || only === JOURNAL_SUBSCRIPTION;
  if (request.method !== 'GET' && mayTouchState) await parts.jobs.checkHoldsNoState(topic.name);
  topic.checkOpen();
  return topic;
}

export async function openSubscription(
  parts: BrokerParts,
  request: FastifyRequest,
): Promise<{ topic: Topic; subscription: Subscription }> {
  const name = subscriptionOf(request);
  const topic = await openSubscribed(parts, request, name);
  const subscription = topic.subscriptions.get(name);
  if (request.method !== 'GET') noteState(request, () => ({ backlog: subscription.backlog }));
  return { topic, subscription };
}

/** For what a non-persistent topic can do too. */
export async function serveOwned(parts: BrokerParts, request: FastifyRequest): Promise<ServedTopic> {
  return parts.topics.serve(await requireOwner(parts, request), 'never');
}

/** A broker that says it is not the owner knows better than this one, or worse, so both get time to learn. */
export async function askOwner(
  parts: RoutingParts,
  name: TopicName,
  { method, suffix, body }: Omit<TopicRequest, 'tolerated'>,
  timeoutMs?: number,
): Promise<PeerAnswer> {
  const { peers, shardMap } = parts;
  for (let redirects = 0; redirects < REDIRECTS_MAX; redirects++) {
    const answer = await peers.ask(await findOwner(parts, name), method, topicUrlPath(name) + suffix, body, timeoutMs);
    if (answer.status !== 307) return answer;
    if (redirects > 0) await pause(backoffMs(redirects - 1, 500));
    await shardMap.shards.refresh(String(shardMap.shardOf(name)));
  }
  throw new BrokerError('tryAgain', `the brokers do not agree on the owner of ${name.full}`);
}

/** Asks each topic's owner. Resolves to the bodies of those that succeeded, by the topic's full name. */
export async function askTopics(
  parts: RoutingParts,
  names: readonly TopicName[],
  request: TopicRequest,
): Promise<Map<string, unknown>> {
  const answers = await mapConcurrently(names, TOPICS_AT_ONCE, async (name): Promise<[string, unknown][]> => {
    const answer = await askOwner(parts, name, request);
    return request.tolerated.includes(answer.status) ? [] : [[name.full, bodyOf(answer)]];
  });
  return new Map(answers.flat());
}

/** Those before `firstPartition` are not asked. */
export function askPartitions(
  parts: RoutingParts,
  topic: TopicName,
  partitions: number,
  request: TopicRequest & { readonly firstPartition?: number },
): Promise<Map<string, unknown>> {
  const names = Array.from({ length: partitions }, (_, index) => topic.partitionName(index));
  return askTopics(parts, names.slice(request.firstPartition), request);
}

/** Written afresh from the route, so that the partitions act on the very names that were authorised. */
function suffixOf(request: FastifyRequest): string {
  const route = (request.routeOptions.url ?? '').replace(/^.*?\/:topic/, '');
  const query = /\?.*/s.exec(request.url)?.[0] ?? '';
  return route.replace(/:(\w+)/g, (_match, name: string) => encodeURIComponent(param(request, name))) + query;
}

/**
 * Makes a handler work on partitioned topics too, by repeating the request on each partition. It fails with the
 * `tolerated` status only if every partition does, so that a request which failed halfway can be repeated.
 */
export function overPartitions<Result>(
  parts: BrokerParts,
  handle: (request: FastifyRequest) => Promise<Result>,
  { tolerated = 404, merge }: { tolerated?: number; merge?: (results: Result[]) => Result } = {},
): (request: FastifyRequest) => Promise<Result | undefined> {
  return async (request) => {
    const topic = topicOf(request);
    const partitions = await countPartitions(parts, topic, true);
    if (partitions === 0) return handle(request);
    const repeated = { method: request.method, suffix: suffixOf(request), body: request.body };
    let answers = await askPartitions(parts, topic, partitions, { ...repeated, tolerated: [tolerated] });
    // For the first partition's own words.
    if (answers.size === 0) answers = await askPartitions(parts, topic, 1, { ...repeated, tolerated: [] });
    return merge?.([...answers.values()] as Result[]);
  };
}
