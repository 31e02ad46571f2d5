import { Readable } from 'node:stream';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { TopicName } from '../../../lib/log/names.js';
import { PAGE_KEYS } from '../../../lib/metadata/store.js';
import type { Catalog } from '../catalog.js';
import { BrokerError } from '../errors.js';
import { digitsSchema, namespaceOf, parse } from './http.js';
import { selectorOf, topicSetting } from './label-routes.js';

const pageSchema = z.object({ after: z.string().optional(), limit: digitsSchema.pipe(z.number().min(1)).optional() });

async function take(names: AsyncIterator<string>, countMax: number): Promise<string[]> {
  const taken: string[] = [];
  while (taken.length < countMax) {
    const next = await names.next();
    if (next.done) break;
    taken.push(next.value);
  }
  return taken;
}

async function* jsonArray(first: string[], rest: AsyncIterator<string>): AsyncGenerator<string> {
  yield JSON.stringify(first).slice(0, -1);
  for (let some; (some = await take(rest, PAGE_KEYS)).length > 0;) yield `,${JSON.stringify(some).slice(1, -1)}`;
  yield ']';
}

/** Answers with a namespace's topics: all of them, or the page that the query asks for. */
export async function sendTopicList(
  catalog: Catalog,
  request: FastifyRequest,
  reply: FastifyReply,
  isPersistent: boolean | undefined,
  isShown: (topic: TopicName) => boolean = () => true,
  scan: 'scanTopics' | 'scanPartitioned' = 'scanTopics',
): Promise<unknown> {
  const namespace = namespaceOf(request);
  const selects = selectorOf(catalog, request, topicSetting);
  const { after, limit = Infinity } = parse(pageSchema, request.query, 'the query');
  const last = after ? TopicName.parse(after) : undefined;
  if (last && (last.namespace !== namespace || last.isPersistent !== (isPersistent ?? last.isPersistent))) {
    throw new BrokerError('malformed', `after must be a full name from this list, which ${last.full} cannot be`);
  }

  async function* listed(): AsyncGenerator<string> {
    let count = 0;
    for await (const topic of catalog[scan](namespace, isPersistent, last)) {
      if (!isShown(topic) || selects?.(topic.full) === false) continue;
      yield topic.full;
      if (++count === limit) return;
    }
  }

  const names = listed();
  // Until the answer starts, a failure still gets its status. After that it cuts the connection.
  const first = await take(names, PAGE_KEYS + 1);
  if (first.length <= PAGE_KEYS) return first;
  return reply
    .type('application/json; charset=utf-8')
    .send(Readable.from(jsonArray(first, names), { objectMode: false }));
}
