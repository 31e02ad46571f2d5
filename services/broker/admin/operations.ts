import { z } from 'zod';
import { AUDIT_OPERATIONS } from '../audit/operations.js';
import { arrivalsSchema } from '../balance/balance-routes.js';
import { CONSOLE_OPERATIONS } from '../console/operations.js';
import { DOCTOR_OPERATIONS } from '../doctor/doctor-routes.js';
import { clusterUrlsSchema } from '../geo/cluster-urls.js';
import { JOB_OPERATIONS } from '../jobs/operations.js';
import { LIMIT_OPERATIONS } from '../limits/limit-routes.js';
import { TRACE_OPERATIONS } from '../trace/operations.js';
import { WEB_OPERATIONS } from '../web/operations.js';
import { rackSchema } from './bookie-routes.js';
import { CONFIG_OPERATIONS } from './config-operations.js';
import { migrationSchema } from './geo-routes.js';
import { DOMAIN, NAMESPACE_PATH, SUBSCRIPTION_PATH, TOPIC_PATH } from './http.js';
import { messageIdSchema, placeSchema } from './message-id-json.js';
import { policiesSchema } from './namespace-routes.js';
import { heededSchema } from './offload-json.js';
import { countSchema } from './partition-routes.js';
import { actionsSchema } from './permission-routes.js';
import { affinitySchema, persistenceSchema } from './placement-policies.js';
import { pathAt, POLICIES, QUOTAS } from './policy-table.js';
import { propertiesSchema } from './property-routes.js';
import { routesSchema } from './replication-routes.js';
import { uploadSchema } from './schema-routes.js';
import { newSubscriptionSchema } from './subscription-properties.js';
import { newsSchema } from './setting-news.js';
import { namesSchema, tenantSchema } from './tenant-routes.js';

/** The route, its summary with the query's keys after a question mark, and its body. */
type Row = readonly [name: string, summary: string, body?: z.ZodType];

/** What the names below have in place of these parts of a path. Longer ones come first. */
export const SHORTHANDS = {
  S: SUBSCRIPTION_PATH,
  T: TOPIC_PATH,
  N: NAMESPACE_PATH,
  TOPIC: ':tenant/:namespace/:topic',
  DOMAIN,
};

const PULSARS: readonly Row[] = [
  ['GET clusters', 'List this region and its peers'],
  ['GET clusters/:cluster', "Get a region's URLs"],
  ['PUT clusters/:cluster', "Record another region's URLs", clusterUrlsSchema],
  ['POST clusters/:cluster', "Replace another region's URLs", clusterUrlsSchema],
  ['DELETE clusters/:cluster', 'Forget another region'],
  ['GET brokers', 'List the running brokers'],
  ['GET brokers/:cluster', 'List the running brokers of this region, by its name'],
  ['GET brokers/health', 'Check that this broker can write'],
  ['GET brokers/ready', 'Check that this broker reaches the metadata store'],
  ['POST brokers/shutdown', 'Drain this broker, and end its process'],
  ['GET brokers/version', "Get this broker's version"],
  ['GET brokers/leaderBroker', 'Name the first running broker: none leads'],
  ['GET bookies/all', 'List the bookies'],
  ['GET bookies/racks-info', 'List the racks of bookies, by group'],
  ['GET bookies/racks-info/:bookie', "Get a bookie's rack"],
  ['POST bookies/racks-info/:bookie', "Set a bookie's rack and group ?group", rackSchema],
  ['DELETE bookies/racks-info/:bookie', "Go back to a bookie's own rack and group"],
  ['GET tenants', 'List the tenants ?labels'],
  ['GET /metrics', "Get this broker's metrics, as text for Prometheus"],
  ['GET tenants/:tenant', 'Get a tenant'],
  ['PUT tenants/:tenant', 'Create a tenant', tenantSchema],
  ['POST tenants/:tenant', 'Update a tenant', tenantSchema],
  ['DELETE tenants/:tenant', 'Delete a tenant ?force'],
  ['GET namespaces/:tenant', "List a tenant's namespaces ?labels"],
  ['GET N', "Get a namespace's policies"],
  ['PUT N', 'Create a namespace', policiesSchema],
  ['DELETE N', 'Delete a namespace ?force'],
  ['GET N/topics', "List a namespace's topics ?mode&labels&after&limit"],
  ['PUT N/unload', 'Unload every topic'],
  ['POST N/clearBacklog', 'Empty every subscription of every topic'],
  ['POST N/clearBacklog/:subscription', 'Empty a subscription on every topic'],
  ['POST N/unsubscribe/:subscription', 'Delete a subscription from every topic'],
  ['GET N/replication', "List a namespace's regions"],
  ['POST N/replication', "Set a namespace's regions", namesSchema],
  ['GET N/persistence', 'Get the quorums'],
  ['POST N/persistence', 'Set the quorums', persistenceSchema],
  ['DELETE N/persistence', "Go back to the brokers' quorums"],
  ['GET N/persistence/bookieAffinity', 'Get the groups of bookies'],
  ['POST N/persistence/bookieAffinity', 'Set the groups of bookies', affinitySchema],
  ['DELETE N/persistence/bookieAffinity', 'Go back to the default group of bookies'],
  ['DELETE N/removeOffloadPolicies', 'Take off the offload policies'],
  ['GET N/permissions/subscription', 'List roles by subscription'],
  ['POST N/permissions/subscription/:subscription', "Replace a subscription's roles", namesSchema],
  ['DELETE N/permissions/:subscription/:role', 'Take a role off a subscription'],
  ['DELETE N/properties', 'Remove all properties'],
  ['GET N/property/:key', 'Get a property'],
  ['PUT N/property/:key/:value', 'Set a property'],
  ['DELETE N/property/:key', 'Remove a property, and get what it was'],
  ['GET DOMAIN/:tenant/:namespace', 'List the topics of one kind, each partition singly ?labels&after&limit'],
  ['GET DOMAIN/:tenant/:namespace/partitioned', 'List the partitioned topics of one kind ?labels&after&limit'],
  ['GET /lookup/v2/topic/DOMAIN/TOPIC', "Name a topic's owner ?authoritative"],
  ['PUT T', 'Create a topic, with properties', propertiesSchema],
  ['DELETE T', 'Delete a topic ?force'],
  ['GET T/partitions', 'Get the number of partitions ?checkAllowAutoCreation'],
  ['PUT T/partitions', 'Create a partitioned topic', countSchema],
  ['POST T/partitions', 'Add partitions', z.int()],
  ['DELETE T/partitions', 'Delete a partitioned topic ?force'],
  ['POST T/createMissedPartitions', 'Create the partitions that do not exist yet'],
  ['GET T/stats', 'Get rates, clients and backlogs'],
  ['GET T/partitioned-stats', 'Get the stats of all partitions ?perPartition'],
  ['GET T/internalStats', 'Get ledgers and cursors'],
  ['GET T/partitioned-internalStats', 'Get the ledgers and cursors of all partitions'],
  ['GET T/backlog', "Get each subscription's backlog"],
  ['PUT T/backlogSize', 'Estimate the bytes from a message on', messageIdSchema],
  ['GET T/lastMessageId', "Get the last message's id"],
  ['GET T/messageid/:time', 'Get the id of the first message published from a time on, in milliseconds'],
  ['GET T/ledger/:ledger/entry/:entry', 'Get an entry by its id'],
  ['GET T/examinemessage', 'Get an entry by its place from either end ?initialPosition&messagePosition'],
  ['PUT T/unload', 'Seal the open ledger, and have clients reconnect'],
  ['PUT T/offload', 'Offload up to a message, or everything', messageIdSchema],
  ['GET T/offload', 'Get the status of the last request to offload'],
  ['PUT persistent/TOPIC/compaction', 'Start a compaction'],
  ['GET persistent/TOPIC/compaction', 'Get the status of the last compaction'],
  ['POST T/terminate', 'End a topic'],
  ['POST T/terminate/partitions', 'End every partition'],
  ['POST T/trim', 'Apply retention, TTL and quotas now'],
  ['GET T/replication', "List a topic's regions ?isGlobal&applied"],
  ['POST T/replication', "Set a topic's regions ?isGlobal", namesSchema],
  ['DELETE T/replication', "Go back to the namespace's regions ?isGlobal"],
  ['DELETE T/offloadPolicies', 'Take off the offload policies'],
  ['DELETE T/properties', 'Remove a property ?key'],
  ['GET T/subscriptions', 'List the subscriptions'],
  ['POST T/all_subscription/expireMessages/:seconds', 'Expire older messages in every subscription'],
  ['PUT S', 'Create a subscription, at a message or at the end', newSubscriptionSchema],
  ['GET S/properties', "Get a subscription's properties"],
  ['PUT S/properties', "Replace a subscription's properties", propertiesSchema],
  ['DELETE S', 'Delete a subscription ?force'],
  ['GET S/position/:position', 'Peek at an entry of the backlog, counting from 1'],
  ['POST S/skip/:count', 'Acknowledge the first entries of the backlog'],
  ['POST S/skip_all', 'Acknowledge the whole backlog'],
  ['POST S/resetcursor', 'Move a subscription to a message', placeSchema],
  ['POST S/resetcursor/:time', 'Move a subscription to a time, in milliseconds'],
  ['POST S/expireMessages', 'Expire messages through an id', placeSchema],
  ['POST S/expireMessages/:seconds', 'Expire older messages'],
  ['GET S/replicatedSubscriptionStatus', 'Say whether a subscription is the same in every region'],
  ['POST S/replicatedSubscriptionStatus', 'Share a subscription with other regions, or stop', z.boolean()],
  ['GET schemas/TOPIC/schema', 'Get the latest schema'],
  ['POST schemas/TOPIC/schema', 'Add a schema', uploadSchema],
  ['DELETE schemas/TOPIC/schema', 'Delete all schemas ?force'],
  ['GET schemas/TOPIC/schema/:version', 'Get a schema by its version'],
  ['GET schemas/TOPIC/schemas', 'List the schemas'],
  ['GET schemas/TOPIC/metadata', 'List the versions that messages carry'],
  ['POST schemas/TOPIC/compatibility', 'Check whether a schema could be added', uploadSchema],
  ['POST schemas/TOPIC/version', "Find a schema's version", uploadSchema],
];

const OURS: readonly Row[] = [
  ['GET openapi.json', 'Get this description'],
  ['POST T/all_subscription/skip_all', 'Acknowledge the backlog of every subscription'],
  ['GET storage', 'Report on bookies, and on weak and troubled ledgers'],
  ['GET storage/bookies/:bookie/drain', "Get a drain's progress"],
  ['PUT storage/bookies/:bookie/drain', 'Start to move the ledgers off a bookie'],
  ['DELETE storage/bookies/:bookie/drain', 'Cancel a drain'],
  ['GET storage/ledgers/:ledger/loss', 'Say what accepting the loss of a ledger would give up'],
  ['POST storage/ledgers/:ledger/loss', "Give up a ledger's lost entries"],
  ['GET balance/brokers', "Get each broker's load"],
  ['GET balance/shards', "Get each shard's owner and load ?broker"],
  ['POST balance/shards/:shard/move', 'Hand a shard over to another broker ?to'],
  ['POST T/move', "Hand a topic's shard over to another broker ?to"],
  ['GET balance/load', "Between brokers: get this one's load"],
  ['POST balance/arrivals', 'Between brokers: load the topics of a shard that has moved here', arrivalsSchema],
  ['GET geo', "Get this region's name"],
  ['GET geo/namespaces/:tenant/:namespace', "Compare a namespace's settings with each peer's"],
  ['GET geo/namespaces/:tenant/:namespace/topics', 'Get a page of replication lags ?after&topic'],
  ['GET geo/namespaces/:tenant/:namespace/migration', "Get a migration's state"],
  ['PUT geo/namespaces/:tenant/:namespace/migration', 'Start a migration ?dryRun', migrationSchema],
  ['DELETE geo/namespaces/:tenant/:namespace/migration', 'Abort a migration ?force'],
  ['POST geo/namespaces/:tenant/:namespace/migration/cut-over', "Send a namespace's clients to the target"],
  ['POST geo/examine', 'Between brokers: report on topics', z.array(z.string())],
  ['POST geo/hand-over', 'Between brokers: hand topics over to the target', z.array(z.string())],
  ['POST settings/refresh', 'Between brokers: read settings afresh', newsSchema],
  ['GET archive/topics', 'Get a page of the topics to check or warm ?scope&after'],
  ['GET archive/strays', 'Take a step of the search for stray objects ?scope&after'],
  ['GET archive/topics/TOPIC/faults', "Take a step of the check of a topic's history ?blocks&after"],
  ['GET archive/topics/TOPIC/warm', 'Get the offsets and size of a time range ?fromMs&toMs'],
  ['POST archive/topics/TOPIC/warm', "Load a range into the offloader's cache", z.looseObject({})],
  ['DELETE archive/topics/TOPIC/warm', 'Release what was loaded'],
  ['GET restore/sources', 'List the other regions that have history in the bucket ?prefix'],
  ['POST restore/folders', "List a source's tenants, namespaces or topics", z.looseObject({})],
  ['POST restore/topics', "Attach one topic's history", z.looseObject({})],
  ['PUT restore/namespaces/:tenant/:namespace', 'Create a tenant and a namespace if they are missing'],
];

function rowsOfLevel(kind: 'namespace' | 'topic', level: 'N' | 'T'): Row[] {
  const ofPolicies = POLICIES.flatMap((policy): Row[] => {
    const name = pathAt(kind, policy);
    if (!name) return [];
    const query = level === 'T' && name === 'messageTTL' ? ' ?messageTTL' : '';
    return [
      [`GET ${level}/${name}`, `Get the ${kind}'s ${name} ?applied`],
      [`POST ${level}/${name}`, `Set the ${kind}'s ${name}${query}`, policy.schema],
      [`PUT ${level}/${name}`, `Set the ${kind}'s ${name}${query}`, policy.schema],
      [`DELETE ${level}/${name}`, `Take off the ${kind}'s ${name}`],
    ];
  });
  return [
    ...ofPolicies,
    [`GET ${level}/backlogQuotaMap`, 'Get the backlog quotas ?applied'],
    [`POST ${level}/backlogQuota`, 'Set a backlog quota ?backlogQuotaType', QUOTAS.destination_storage.schema],
    [`DELETE ${level}/backlogQuota`, 'Take off a backlog quota ?backlogQuotaType'],
    [`GET ${level}/offloadPolicies`, 'Get the offload policies ?applied'],
    [`POST ${level}/offloadPolicies`, 'Replace the offload policies', heededSchema],
    [`GET ${level}/replicationRoutes`, "Get where each region's messages go ?applied"],
    [`POST ${level}/replicationRoutes`, "Replace where each region's messages go", routesSchema],
    [`DELETE ${level}/replicationRoutes`, 'Take off the routes'],
    [`GET ${level}/permissions`, 'List actions by role'],
    [`POST ${level}/permissions/:role`, "Set a role's actions", actionsSchema],
    [`DELETE ${level}/permissions/:role`, "Revoke a role's actions"],
    [`GET ${level}/properties`, 'Get the properties'],
    [`PUT ${level}/properties`, 'Add or change properties', propertiesSchema],
  ];
}

export const OPERATIONS: readonly Row[] = [
  ...PULSARS,
  ...rowsOfLevel('namespace', 'N'),
  ...rowsOfLevel('topic', 'T'),
  ...OURS,
  ...AUDIT_OPERATIONS,
  ...CONFIG_OPERATIONS,
  ...CONSOLE_OPERATIONS,
  ...DOCTOR_OPERATIONS,
  ...TRACE_OPERATIONS,
  ...LIMIT_OPERATIONS,
  ...JOB_OPERATIONS,
  ...WEB_OPERATIONS,
];
