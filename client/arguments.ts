import { inspect } from 'node:util';
import { TopicName } from '../lib/log/names.js';
import { messageOf } from '../lib/runtime/errors.js';
import { ClientError } from './errors.js';

/** A longer timer would fire at once. */
const INT32_MAX = 2 ** 31 - 1;
const DEFAULT_PORT = 6650;
const DEFAULT_TLS_PORT = 6651;

export function checkInteger(name: string, value: number, min = 1): number {
  if (Number.isInteger(value) && value >= min && value <= INT32_MAX) return value;
  const range = `from ${min} to ${INT32_MAX}`;
  throw new ClientError('invalidArgument', `${name} must be a whole number ${range}, not ${inspect(value)}`);
}

export function checkChoice<const Choice extends string | boolean>(
  name: string,
  value: Choice,
  choices: Choice[],
): Choice {
  if (choices.includes(value)) return value;
  throw new ClientError(
    'notSupported',
    `${name} ${JSON.stringify(value)} is not supported: use ${choices.join(' or ')}`,
  );
}

export function toEpochMs(name: string, time: Date | number): number {
  const epochMs = new Date(time).getTime();
  if (epochMs >= 0) return epochMs;
  throw new ClientError('invalidArgument', `${name} must be a valid time, in 1970 or later`);
}

export function parseTopic(text: unknown): TopicName {
  if (typeof text !== 'string')
    throw new ClientError('invalidArgument', `a topic must be a name, not ${inspect(text)}`);
  try {
    return TopicName.parse(text);
  } catch (cause) {
    throw new ClientError('invalidArgument', messageOf(cause), { cause });
  }
}

export interface Address {
  readonly host: string;
  readonly port: number;
  /** `host:port`, with an IPv6 host in brackets. */
  readonly text: string;
}

export function parseServiceUrl(serviceUrl: string): { hosts: [Address, ...Address[]]; isTls: boolean } {
  // Without the URL, which would put the secret in a log.
  if (/@|\?.*=/.test(serviceUrl)) {
    throw new ClientError(
      'invalidArgument',
      'a service URL takes no user, password or query: give a token as an option',
    );
  }
  const [, tls, list = ''] = /^pulsar(\+ssl)?:\/\/(.*?)\/?$/.exec(serviceUrl) ?? [];
  const isTls = tls !== undefined;
  const parseHost = (host: string): Address => {
    const url = /^[^/?#@]+$/.test(host) ? URL.parse(`pulsar://${host}`) : null;
    if (url === null) {
      const form = 'pulsar[+ssl]://host:port[,host:port...]';
      throw new ClientError('invalidArgument', `the URL ${JSON.stringify(serviceUrl)} is not of the form ${form}`);
    }
    const port = url.port === '' ? (isTls ? DEFAULT_TLS_PORT : DEFAULT_PORT) : Number(url.port);
    return { host: url.hostname.replace(/^\[|\]$/g, ''), port, text: `${url.hostname}:${port}` };
  };
  const [first = '', ...rest] = list.split(',');
  return { hosts: [parseHost(first), ...rest.map(parseHost)], isTls };
}
