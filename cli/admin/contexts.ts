import { existsSync, mkdirSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { lock } from 'proper-lockfile';
import { Document, isMap } from 'yaml';
import { z } from 'zod';
import { SetupError } from '../../lib/runtime/errors.js';
import { suggestion } from '../../lib/runtime/nearest.js';
import { TIMEOUT_FORM, timeoutMs, type Access } from '../access/flags.js';
import { ADMIN_URL_FORM, adminOriginOf } from '../bookie/flags.js';
import { replaceFile } from '../json-file.js';
import { readYaml } from '../settings/yaml-file.js';

export interface Context extends Access {
  readonly adminUrl: string;
}

export interface Contexts {
  readonly current: string | undefined;
  readonly byName: ReadonlyMap<string, Context>;
}

const LOCK_RETRIES = { retries: 150, factor: 1, minTimeout: 100 };

const FILE_KEYS = ['tokenFile', 'tlsCa', 'tlsCert', 'tlsKey'];

function respell(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`).replaceAll('_', '-');
}

function explainUnknown(issue: z.core.$ZodRawIssue, known: string[]): string | undefined {
  const [key] = issue.code === 'unrecognized_keys' ? issue.keys : [];
  if (key === undefined) return undefined;
  return `unknown key ${JSON.stringify(key)}: ${suggestion(key, known, `it may have ${known.join(', ')}`)}`;
}

/** As in a service's file, a key is spelled `admin-url`, `adminUrl` or `admin_url`. */
function mapping<Shape extends z.ZodRawShape>(shape: Shape, example: string): z.ZodType<z.infer<z.ZodObject<Shape>>> {
  return z
    .map(z.string(), z.unknown(), `expected lines like "${example}"`)
    .refine((map) => new Set([...map.keys()].map(respell)).size === map.size, 'a key is set twice')
    .transform((map): unknown => Object.fromEntries([...map].map(([key, value]) => [respell(key), value])))
    .pipe(z.strictObject(shape, { error: (issue) => explainUnknown(issue, Object.keys(shape)) }));
}

const urlSchema = z.string('is missing').transform(adminOriginOf).pipe(z.string(ADMIN_URL_FORM));
const textSchema = z.string('must be one value').min(1, 'is empty').optional();
const contextSchema = mapping(
  {
    'admin-url': urlSchema,
    token: textSchema,
    'token-file': textSchema,
    'tls-ca': textSchema,
    'tls-cert': textSchema,
    'tls-key': textSchema,
    'request-timeout': z
      .string(TIMEOUT_FORM)
      .refine((text) => timeoutMs(text) > 0, TIMEOUT_FORM)
      .optional(),
  },
  'admin-url: http://host:8080',
)
  .refine((keys) => !(keys.token && keys['token-file']), 'has both token and token-file')
  .refine((keys) => !keys['tls-cert'] === !keys['tls-key'], 'tls-cert and tls-key go together');
const fileSchema = mapping(
  {
    version: z.literal('1', 'another version of Geminga wrote it').optional(),
    current: z.string('must be the name of a context').nullish(),
    contexts: z.map(z.string(), contextSchema, 'expected names, each with an admin-url under it').nullish(),
  },
  'current: east',
).nullable();

export function contextsFile(): string {
  const { XDG_CONFIG_HOME: folder = '' } = process.env;
  return path.join(path.isAbsolute(folder) ? folder : path.join(homedir(), '.config'), 'geminga', 'contexts.yaml');
}

/** A relative path starts at the file's folder, since commands are run from anywhere. */
function toContext(keys: z.infer<typeof contextSchema>): Context {
  const located = (name: string | undefined): string | undefined =>
    name && path.resolve(path.dirname(contextsFile()), name.replace(/^~(?=\/)/, homedir));
  return {
    adminUrl: keys['admin-url'],
    token: keys.token,
    tokenFile: located(keys['token-file']),
    tlsCa: located(keys['tls-ca']),
    tlsCert: located(keys['tls-cert']),
    tlsKey: located(keys['tls-key']),
    requestTimeout: keys['request-timeout'],
  };
}

function read(file: string): Contexts & { document: Document } {
  const { document, content } = existsSync(file)
    ? readYaml(file)
    : { document: new Document(null, { schema: 'failsafe', customTags: ['null'] }), content: null };
  const { data, error } = fileSchema.safeParse(content);
  const causes = error?.issues.map((issue) => [...issue.path, issue.message].join(': '));
  if (causes) throw new SetupError(`cannot read ${file}: ${causes.slice(0, 3).join('; ')}`);
  const byName = new Map([...(data?.contexts ?? [])].map(([name, context]) => [name, toContext(context)]));
  return { document, current: data?.current ?? undefined, byName };
}

export function readContexts(): Contexts {
  return read(contextsFile());
}

function requireContext({ byName }: Contexts, name: string): Context {
  const context = byName.get(name);
  if (context) return context;
  const known = [...byName.keys()].join(', ') || 'none';
  throw new SetupError(`there is no context ${JSON.stringify(name)} in ${contextsFile()}, which has ${known}`);
}

/** The current context, unless one is named. Undefined if there is neither. */
export function contextOf(name = ''): Context | undefined {
  const contexts = readContexts();
  const chosen = name || contexts.current;
  return chosen ? requireContext(contexts, chosen) : undefined;
}

/** Keeps the file's comments, and a link that leads to it. */
async function edit(change: (document: Document, contexts: Contexts) => void): Promise<void> {
  const file = existsSync(contextsFile()) ? realpathSync(contextsFile()) : contextsFile();
  mkdirSync(path.dirname(file), { recursive: true });
  const unlock = await lock(file, { realpath: false, retries: LOCK_RETRIES });
  try {
    const { document, ...contexts } = read(file);
    if (!isMap(document.contents)) document.contents = document.createNode({ version: '1' });
    change(document, contexts);
    // It may hold tokens.
    replaceFile(file, document.toString({ lineWidth: 0 }), 0o600);
  } finally {
    await unlock();
  }
}

export function setContext(name: string, context: Context): Promise<void> {
  const keys = Object.entries(context as Partial<Record<keyof Context, string>>).flatMap(([key, value]) =>
    value ? [[respell(key), FILE_KEYS.includes(key) ? path.resolve(value) : value]] : [],
  );
  return edit((document, { byName }) => {
    if (byName.size === 0) document.set('contexts', document.createNode({}));
    document.setIn(['contexts', name], document.createNode(Object.fromEntries(keys)));
  });
}

export function useContext(name: string): Promise<void> {
  return edit((document, contexts) => {
    requireContext(contexts, name);
    document.set('current', name);
  });
}

export function deleteContext(name: string): Promise<void> {
  return edit((document, contexts) => {
    requireContext(contexts, name);
    document.deleteIn(['contexts', name]);
    if (contexts.current === name) document.delete('current');
  });
}
