import type { FastifyInstance } from 'fastify';
import { listSettings, readSetting } from '../../../lib/metadata/settings.js';
import type { Region } from '../../../lib/metadata/region.js';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import { findOwner } from '../protocol/discovery.js';
import { ADMIN, DOMAIN, param, topicOf } from './http.js';

/** This region and its peers. Pulsar calls a region a cluster. */
export async function knownRegions(region: Region): Promise<string[]> {
  return [region.name, ...(await listSettings(region, 'clusters'))].sort();
}

export function addClusterRoutes(app: FastifyInstance, parts: BrokerParts): void {
  const { region, shardMap, ackCopies, ledgers } = parts;

  app.get(`${ADMIN}/clusters`, () => knownRegions(region));

  app.get(`${ADMIN}/clusters/:cluster`, async (request) => {
    const name = param(request, 'cluster');
    if (name === region.name) {
      const brokers = shardMap.brokers.rows();
      return {
        serviceUrl: brokers[0]?.value.adminUrl,
        brokerServiceUrl: `pulsar://${brokers.map((broker) => broker.name).join(',')}`,
      };
    }
    const peer = await readSetting(region, 'clusters', name);
    if (!peer) throw new BrokerError('notFound', `cluster ${name} does not exist`);
    return peer;
  });

  app.get(`${ADMIN}/brokers/health`, async () => {
    const bookies = (await region.nodes('bookie').list()).length;
    if (bookies < ackCopies) {
      throw new BrokerError('tryAgain', `a write needs ${ackCopies} bookies, and ${bookies} are running`);
    }
    const full = ledgers.whyFull({});
    if (full) throw new BrokerError('tryAgain', full.message);
    const writable = ledgers.environment.bookies.choose(ledgers.complete()).length;
    if (writable < ackCopies) {
      const others = 'the others do not answer, are draining or full, or belong to a group';
      throw new BrokerError(
        'tryAgain',
        `a write needs ${ackCopies} bookies, and ${writable} of the ${bookies} running are writable: ${others}`,
      );
    }
    return 'ok';
  });

  for (const path of ['brokers', 'brokers/:cluster']) {
    app.get(`${ADMIN}/${path}`, async (request) => {
      const name = param(request, 'cluster') || region.name;
      if (name !== region.name)
        throw new BrokerError('notFound', `this is ${region.name}: ask ${name} for its brokers`);
      return (await region.nodes('broker').list()).map((broker) => new URL(broker.value.adminUrl).host);
    });
  }

  app.get(`/lookup/v2/topic/${DOMAIN}/:tenant/:namespace/:topic`, async (request) => {
    const { serviceUrl, adminUrl } = await findOwner(parts, topicOf(request));
    return { brokerUrl: serviceUrl, brokerUrlTls: '', httpUrl: adminUrl, nativeUrl: serviceUrl };
  });
}
