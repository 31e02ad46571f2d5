import { z } from 'zod';
import type { NodeRecord } from '../../../proto/generated/geminga/NodeRecord.js';
import { isLoopback } from '../../../lib/runtime/listen.js';
import type { ClusterUrls } from './migration-state.js';

const HOST = String.raw`(\[[\da-fA-F:.]+\]|[\w.-]+)`;
const URL_LENGTH_MAX = 2048;
/** So that the longest of host names fit in a URL. */
const ADVERTISED_BROKERS_MAX = 7;

/** Of one host or several. Admin clients send an empty text for none. */
function urlSchema(scheme: string, port: string, example: string): z.ZodOptional<z.ZodType<string | undefined>> {
  const pattern = new RegExp(`^(${scheme}://${HOST}${port}(,${HOST}${port})*/?)?$`);
  return z
    .string()
    .max(URL_LENGTH_MAX)
    .regex(pattern, `must look like ${example}`)
    .nullable()
    .transform((url) => (url ? url.replace(/\/$/, '') : undefined))
    .optional();
}

const PORT = String.raw`(:\d{1,5})`;

/** A broker's URL needs its port, since clients assume none in a redirect. */
export const clusterUrlsSchema = z.object({
  serviceUrl: urlSchema('http', `${PORT}?`, 'http://host:8080'),
  serviceUrlTls: urlSchema('https', `${PORT}?`, 'https://host:8443'),
  brokerServiceUrl: urlSchema('pulsar', PORT, 'pulsar://host:6650'),
  brokerServiceUrlTls: urlSchema(String.raw`pulsar\+ssl`, PORT, 'pulsar+ssl://host:6651'),
});

/** Without those that are not set. */
export function givenUrls(fields: object | undefined): Record<string, string> {
  const isGiven = (entry: [string, unknown]): entry is [string, string] =>
    entry[0] in clusterUrlsSchema.shape && typeof entry[1] === 'string';
  return Object.fromEntries(Object.entries(fields ?? {}).filter(isGiven));
}

type Advertiser = Pick<NodeRecord, 'serviceUrl' | 'adminUrl'>;

/** Each with its port, if it has one. */
function addressesIn(url = ''): string[] {
  return (
    url
      .split('://')[1]
      ?.replaceAll(/\blocalhost(?=:|,|$)/g, '127.0.0.1')
      .split(',') ?? []
  );
}

function isOnLoopback(url: string | undefined): boolean {
  return addressesIn(url).some((address) => isLoopback(address.replace(/:\d+$/, '').replace(/^\[|\]$/g, '')));
}

/** They are empty if there is no broker. */
export function advertisedUrls(brokers: readonly Advertiser[]): { brokerServiceUrl: string; serviceUrl: string } {
  const join = (field: keyof Advertiser): string =>
    brokers
      .slice(0, ADVERTISED_BROKERS_MAX)
      .map((broker, index) => (index === 0 ? broker[field] : broker[field].replace(/^.*\/\//, '')))
      .join(',');
  return { brokerServiceUrl: join('serviceUrl'), serviceUrl: join('adminUrl') };
}

/** Those that another region advertises, unless they are on loopback and these brokers' clients need not be. */
export function urlsForClientsOf(brokers: readonly Advertiser[], advertised: object): ClusterUrls {
  const urls: ClusterUrls = givenUrls(clusterUrlsSchema.safeParse(advertised).data);
  const isOutOfReach = isOnLoopback(urls.brokerServiceUrl) && !brokers.every((one) => isOnLoopback(one.serviceUrl));
  return isOutOfReach ? {} : urls;
}

/** An address in the URLs that is one of these brokers' own. */
export function ownAddressIn(brokers: readonly Advertiser[], urls: ClusterUrls): string | undefined {
  const own = brokers.flatMap(({ serviceUrl, adminUrl }) => [serviceUrl, adminUrl]).flatMap(addressesIn);
  return [urls.brokerServiceUrl, urls.serviceUrl].flatMap(addressesIn).find((address) => own.includes(address));
}
