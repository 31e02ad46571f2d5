import type { TopicName } from '../lib/log/names.js';
import { parseTopic } from './arguments.js';
import type { Brokers } from './brokers.js';
import { expectBody } from './connection.js';
import { ClientError } from './errors.js';

export interface TopicOptions {
  /** A name, several names, or a pattern for the last part of the names in one namespace. */
  topic: string | readonly string[] | RegExp;
  /** Where a pattern looks: `public/default` by default, or such as `non-persistent://tenant/namespace`. */
  namespace?: string;
}

/** The topics that a consumer or reader is after. */
export interface TopicChoice {
  readonly isPattern: boolean;
  /** Whether a later `list` can hold more. */
  mayGrow(): boolean;
  /** Each partition by itself. */
  list(): Promise<TopicName[]>;
}

export function chooseTopics(brokers: Brokers, { topic, namespace }: TopicOptions): TopicChoice {
  if (topic instanceof RegExp) return byPattern(brokers, topic, parseTopic(`${namespace ?? 'public/default'}/any`));
  if (namespace !== undefined) throw new ClientError('invalidArgument', 'a namespace goes only with a pattern');
  const names = [topic].flat().map(parseTopic);
  if (names.length === 0) throw new ClientError('invalidArgument', 'the list of topics is empty');
  return byName(brokers, names);
}

function byName(brokers: Brokers, names: readonly TopicName[]): TopicChoice {
  const unpartitioned = new Set<TopicName>();
  let isFirstList = true;
  return {
    isPattern: false,
    mayGrow: () => unpartitioned.size < names.length,
    async list(): Promise<TopicName[]> {
      const lists = names.map(async (name) => {
        const partitions = unpartitioned.has(name) ? [name] : await brokers.partitionsOf(name);
        if (partitions[0] !== name) return partitions;
        if (isFirstList) unpartitioned.add(name);
        // A partitioned topic that is deleted, or has yet to reach this cluster, must not be created as a plain one.
        return unpartitioned.has(name) ? partitions : [];
      });
      const topics = (await Promise.all(lists)).flat();
      isFirstList = false;
      return topics;
    },
  };
}

function byPattern(brokers: Brokers, pattern: RegExp, sample: TopicName): TopicChoice {
  if (pattern.source.includes('persistent:')) {
    const advice = 'it is tried on the last part of each name, so give the rest as the namespace option';
    throw new ClientError('invalidArgument', `the pattern ${String(pattern)} names a scheme: ${advice}`);
  }
  const { namespace } = sample;
  const mode = sample.isPersistent ? 'persistent' : 'nonPersistent';
  let known = { topicsHash: undefined as string | undefined, matches: [] as TopicName[] };
  // `search`, unlike `test`, keeps no state in a global pattern. Two underscores start Pulsar's own topics.
  const isMatch = ({ base: { local } }: TopicName): boolean => local.search(pattern) >= 0 && !local.startsWith('__');
  // Pulsar allows names that this client does not, and one of them must not keep it from the rest.
  const parseListed = (name: string): TopicName[] => {
    try {
      return [parseTopic(name)];
    } catch (error) {
      brokers.report(error);
      return [];
    }
  };
  return {
    isPattern: true,
    mayGrow: () => true,
    async list(): Promise<TopicName[]> {
      const answer = await brokers.ask((requestId) => ({
        getTopics: { requestId, namespace, mode, topicsHash: known.topicsHash },
      }));
      const { topics, topicsHash, changed } = expectBody(answer.getTopicsResponse);
      if (changed)
        known = { topicsHash: topicsHash || undefined, matches: topics.flatMap(parseListed).filter(isMatch) };
      return known.matches;
    },
  };
}
