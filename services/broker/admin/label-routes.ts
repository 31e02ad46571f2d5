import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { TopicName } from '../../../lib/log/names.js';
import { checkLabelKey, checkLabelValue, LABEL_FIELD, labelsOf, parseSelector } from '../../../lib/metadata/labels.js';
import { readSetting, settingName, settingValue, type Labelled } from '../../../lib/metadata/settings.js';
import { writeNoted } from '../audit/changes.js';
import type { Catalog } from '../catalog.js';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { ADMIN, param, parse, tenantOf } from './http.js';
import { spreadSetting } from './setting-news.js';

const LABELS_MAX = 32;
/** Those that were removed count too, since each keeps its field. */
const LABEL_KEYS_MAX = 1000;

export const labelsSchema = z.record(z.string(), z.string().nullable());

/** A tenant, a namespace or a topic. */
interface LabelHolder {
  readonly kind: string;
  readonly path: string;
  /** Its own settings come last. */
  read(request: FastifyRequest): Promise<Labelled[]>;
  write(request: FastifyRequest, decide: (current: Labelled) => object): Promise<void>;
}

export const topicSetting = (full: string): string => settingName('topics', TopicName.parse(full).base.path);

/** The lists that are filtered once they are whole, each with the setting that holds an item's labels. */
const LISTS = new Map<string | undefined, (item: string) => string>([
  [`${ADMIN}/tenants`, (tenant): string => settingName('tenants', tenant)],
  [`${ADMIN}/namespaces/:tenant`, (namespace): string => settingName('namespaces', namespace)],
]);

const selectorSchema = z.object({ labels: z.string().optional() });

/** Whether an item of a list meets the query's selector, if there is one. */
export function selectorOf(
  { settings }: Catalog,
  request: FastifyRequest,
  settingOf: (item: string) => string,
): ((item: string) => boolean) | undefined {
  const { labels } = parse(selectorSchema, request.query, 'the query');
  if (labels === undefined) return undefined;
  const selects = parseSelector(labels);
  return (item) => selects(labelsOf(settingValue('topics', settings.get(settingOf(item))?.value)));
}

/** A value of null removes its label. */
function change(holder: LabelHolder, request: FastifyRequest, labels: [string, string | null][]): Promise<void> {
  for (const [key, value] of labels) checkLabelValue(checkLabelKey(key), value ?? '');
  return holder.write(request, (current) => {
    const written = labels.map(([key, value]) => [LABEL_FIELD + key, value] as const);
    const fields = Object.fromEntries(written.filter(([field, value]) => value !== null || field in current));
    const check = (count: (settings: Labelled) => number, max: number, what: string): void => {
      // Two regions may have filled it at once.
      if (count({ ...current, ...fields }) <= Math.max(max, count(current))) return;
      throw new BrokerError('notAllowed', `a ${holder.kind} has at most ${max} ${what}`);
    };
    check((settings) => Object.keys(labelsOf(settings)).length, LABELS_MAX, 'labels');
    const countKeys = (settings: Labelled): number =>
      Object.keys(settings).filter((name) => name.startsWith(LABEL_FIELD)).length;
    check(countKeys, LABEL_KEYS_MAX, 'keys of labels, removed ones included');
    return fields;
  });
}

export function addLabelRoutes(app: FastifyInstance, holder: LabelHolder): void {
  const url = `${holder.path}/labels`;

  app.get(url, async (request) => labelsOf((await holder.read(request)).at(-1)));

  app.put(url, async (request) => {
    parse(labelsSchema, request.body, 'the map of labels');
    // The parser's copy would lack a key named __proto__, which is to be refused.
    await change(holder, request, Object.entries(request.body as z.infer<typeof labelsSchema>));
  });

  app.delete(`${url}/:key`, async (request) => change(holder, request, [[param(request, 'key'), null]]));
}

/** Also gives the lists that are added after it their `labels` parameter. */
export function addTenantLabelRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const { region, catalog } = parts;
  const existing = (request: FastifyRequest, settings: Labelled | undefined): Labelled => {
    if (!settings) throw new BrokerError('notFound', `tenant ${tenantOf(request)} does not exist`);
    return settings;
  };

  addLabelRoutes(app, {
    kind: 'tenant',
    path: `${ADMIN}/tenants/:tenant`,
    read: async (request) => [existing(request, await readSetting(region, 'tenants', tenantOf(request)))],
    async write(request, decide) {
      await writeNoted(request, region, 'tenants', tenantOf(request), (current) => decide(existing(request, current)));
      await spreadSetting(parts, 'tenants', tenantOf(request));
    },
  });

  app.addHook('onRoute', (route) => {
    const { handler } = route;
    const settingOf = LISTS.get(route.url);
    if (!settingOf || route.method !== 'GET') return;
    route.handler = async function (request, reply): Promise<unknown> {
      const selects = selectorOf(catalog, request, settingOf);
      const items = (await handler.call(this, request, reply)) as string[];
      return selects ? items.filter(selects) : items;
    };
  });
}
