import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply } from 'fastify';
import { addAudit } from '../audit/audit.js';
import { forwardFailures } from '../audit/hops.js';
import { addBalanceRoutes } from '../balance/balance-routes.js';
import { addConsoleRoutes } from '../console/console-routes.js';
import { Forwarding, wantsForwarding } from '../console/forwarding.js';
import type { Probes } from '../doctor/broker-symptoms.js';
import { addDoctor } from '../doctor/doctor-routes.js';
import { BrokerError, notSupported, toBrokerError } from '../errors.js';
import { addJobRoutes } from '../jobs/job-routes.js';
import { limitRequestsByRole } from '../limits/admin-requests.js';
import { addLimitRoutes } from '../limits/limit-routes.js';
import { addMetricsRoute } from '../metrics/metrics-route.js';
import type { BrokerParts } from '../parts.js';
import { recogniseBrokers } from '../peers/peer-service.js';
import { addLogin } from '../security/authentication/http-login.js';
import { addRouteGuard } from '../security/authorization/route-guard.js';
import { addTraceRoutes } from '../trace/trace-routes.js';
import type { WebBudget } from '../web/budget.js';
import { isWebSocketRoute } from '../web/operations.js';
import { addProduceRoutes } from '../web/produce-routes.js';
import type { SocketRoutes } from '../web/socket-routes.js';
import type { Tunnels } from '../web/tunnels.js';
import { AdminMessage } from '../web/upgrades.js';
import { addArchiveRoutes } from './archive-routes.js';
import { addBookieRoutes } from './bookie-routes.js';
import { addBrokerRoutes } from './broker-routes.js';
import { addClusterRoutes } from './cluster-routes.js';
import { addCompactionRoutes } from './compaction-routes.js';
import { addConfigRoutes } from './config-routes.js';
import { addGeoRoutes } from './geo-routes.js';
import { Redirect, refuseBadUrl } from './http.js';
import { parseBody } from './json-body.js';
import { addTenantLabelRoutes } from './label-routes.js';
import { addMessageRoutes } from './message-routes.js';
import { addNamespaceRoutes } from './namespace-routes.js';
import { addOpenApiRoute } from './openapi.js';
import { addPartitionRoutes } from './partition-routes.js';
import { addRestoreRoutes } from './restore-routes.js';
import { addRetentionRoutes } from './retention-routes.js';
import { addSchemaRoutes } from './schema-routes.js';
import { addStorageRoutes } from './storage-routes.js';
import { addSubscriptionRoutes } from './subscription-routes.js';
import { addTenantRoutes } from './tenant-routes.js';
import { addTerminationRoutes } from './termination-routes.js';
import { addTopicRoutes } from './topic-routes.js';

const BODY_BYTES_MAX = 1 << 20;

/** Without a compiler of its own, Fastify loads Ajv, which is slow to load and which no route uses. */
function refuseSchemas(): never {
  throw new Error('routes check their input with zod, and take no JSON schema');
}

/** Pulsar's admin REST API. The caller hands `server` its connections. */
export async function createAdminServer(
  parts: BrokerParts,
  probes: Probes,
  web: { tunnels: Tunnels; sockets: SocketRoutes; budget: WebBudget },
): Promise<FastifyInstance> {
  const app = Fastify({
    http: { IncomingMessage: AdminMessage },
    bodyLimit: BODY_BYTES_MAX,
    // Pulsar's admin clients encode names as forms do.
    rewriteUrl: ({ url = '' }) => url.replaceAll('+', '%20'),
    routerOptions: { maxParamLength: 2048, ignoreTrailingSlash: true },
    frameworkErrors: refuseBadUrl,
    schemaController: { compilersFactory: { buildValidator: refuseSchemas, buildSerializer: refuseSchemas } },
  });
  // Fastify ends connections only on a server that it has itself made listen, and would wait for them to time out.
  app.addHook('preClose', () => {
    app.server.closeAllConnections();
    return Promise.resolve();
  });

  // Every body is JSON, whatever its label: curl calls it a form, and Pulsar's clients label empty bodies too.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request: unknown, body: Buffer) =>
    Promise.resolve(body).then(parseBody),
  );

  // Without this, any web page could post to a broker on its visitor's loopback.
  app.addHook('onRequest', (request, _reply, done) => {
    const { origin, host, 'sec-fetch-site': site } = request.headers;
    // Behind a proxy that ends TLS, only the browser knows that the origin is the same. No page can set that header.
    const isForeign =
      origin !== undefined && origin !== `${request.protocol}://${host ?? ''}` && site !== 'same-origin';
    if (!isForeign) done();
    else if (!isWebSocketRoute(request))
      done(new BrokerError('forbidden', 'requests from other web pages are refused'));
    else if (parts.config.webSocketOrigins.some((listed) => listed === '*' || listed === origin)) done();
    else done(new BrokerError('forbidden', `the page's origin, ${origin}, is not in --web-socket-origins`));
  });

  app.decorateRequest('caller');
  recogniseBrokers(app);
  const forwarding = new Forwarding(parts);
  forwarding.recogniseCallers(app);
  addLogin(app, parts.authenticator);
  addRouteGuard(app, parts);

  app.addHook('onSend', (_request, reply, payload, done) => {
    if (reply.statusCode === 200 && payload === undefined) reply.statusCode = 204;
    done();
  });

  app.setNotFoundHandler(({ method, url }) => {
    throw notSupported(`${method} ${url.split('?')[0] ?? ''}`);
  });

  const refuse = (reply: FastifyReply, error: FastifyError): FastifyReply => {
    if (error.statusCode && error.statusCode < 500) return reply.code(error.statusCode).send({ reason: error.message });
    const { kind, httpStatus, message } = toBrokerError(error);
    if (kind === 'internal') parts.logger.error({ err: error }, 'an admin request failed');
    return reply.code(httpStatus).send({ reason: message });
  };
  app.setErrorHandler((error: FastifyError, request, reply) => {
    if (!(error instanceof Redirect)) return refuse(reply, error);
    if (!wantsForwarding(request)) return reply.redirect(error.location, 307);
    return forwarding.forward(request, reply).catch((failure: unknown) => {
      forwardFailures.set(request, failure);
      return refuse(reply, failure as FastifyError);
    });
  });

  addOpenApiRoute(app);
  addAudit(app, parts);
  // After the audit, so that a refusal costs none of its writes. Its search has its own bounds.
  limitRequestsByRole(app, parts);
  forwarding.addRoute(app);
  addConsoleRoutes(app, parts);
  addTenantLabelRoutes(app, parts);
  addClusterRoutes(app, parts);
  addBrokerRoutes(app, parts);
  addMetricsRoute(app, parts);
  addDoctor(app, parts, probes);
  addConfigRoutes(app, parts);
  addBalanceRoutes(app, parts);
  addBookieRoutes(app, parts);
  addStorageRoutes(app, parts);
  addGeoRoutes(app, parts);
  addArchiveRoutes(app, parts);
  addRestoreRoutes(app, parts);
  addTenantRoutes(app, parts);
  addLimitRoutes(app, parts);
  addNamespaceRoutes(app, parts);
  addTopicRoutes(app, parts);
  addPartitionRoutes(app, parts);
  addTerminationRoutes(app, parts);
  addSubscriptionRoutes(app, parts);
  addMessageRoutes(app, parts);
  addRetentionRoutes(app, parts);
  addCompactionRoutes(app, parts);
  addSchemaRoutes(app, parts);
  addTraceRoutes(app, parts);
  addJobRoutes(app, parts);
  addProduceRoutes(app, parts, web.tunnels, web.budget);
  web.sockets.addTo(app);
  await app.ready();
  return app;
}
