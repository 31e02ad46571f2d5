import type { Metadata } from '@grpc/grpc-js';
import type { NodeRecord } from '../../proto/generated/geminga/NodeRecord.js';
import type { ReplicatorClient } from '../../proto/generated/geminga/Replicator.js';
import type { ReplyFrame } from '../../proto/generated/geminga/ReplyFrame.js';
import type { UpdateFrame } from '../../proto/generated/geminga/UpdateFrame.js';
import { BrokerReplication, PEER_HEADER, REGION_HEADER, Replicator } from '../../proto/replication.js';
import { schemaProto } from '../../proto/schemas.js';
import { keepRunning } from '../../lib/runtime/async.js';
import { messageOf } from '../../lib/runtime/errors.js';
import { dial, headers } from '../../lib/runtime/grpc.js';
import type { LocalRegion } from './local-region.js';
import { SchemaSharer } from './schema-sharing.js';
import { shareSettings } from './settings-sharing.js';
import { lifetimeOf } from './streams.js';
import { Waker } from './waker.js';

interface Peer {
  readonly name: string;
  readonly client: ReplicatorClient;
  readonly metadata: Metadata;
  readonly waker: Waker;
  readonly schemas: SchemaSharer;
}

/** Runs `attempt` again and again. The signal that it gets aborts when that one attempt is over. */
function keepAttempting(
  { logger }: LocalRegion,
  signal: AbortSignal,
  what: string,
  attempt: (signal: AbortSignal) => Promise<never>,
): void {
  const attemptOnce = async (): Promise<void> => {
    const over = new AbortController();
    const end = over.abort.bind(over);
    signal.addEventListener('abort', end);
    try {
      await attempt(over.signal);
    } finally {
      signal.removeEventListener('abort', end);
      over.abort();
    }
  };
  void keepRunning(signal, attemptOnce, (error, failures) => {
    // Not the first few: regions start at different moments.
    if (failures % 60 === 5) logger.warn(`cannot ${what}: ${messageOf(error)}`);
  });
}

/** Joins one broker's feed to a stream to the peer. The broker's credit bounds what is held here. */
async function relayFeed(broker: NodeRecord, peer: Peer, signal: AbortSignal): Promise<never> {
  const link = peer.client.replicate(peer.metadata);
  const linkLife = lifetimeOf(link, signal);
  await linkLife.opened;
  const client = dial(BrokerReplication, broker.address);
  const feed = client.feed(headers({ [REGION_HEADER]: peer.name }));
  const feedLife = lifetimeOf(feed, signal);
  let removeFeed: (() => void) | undefined;
  feed.on('data', ({ updates, droppedTopics }: UpdateFrame) => {
    removeFeed ??= peer.waker.addFeed(broker.incarnation, (wakeTopics) => feed.write({ wakeTopics }));
    for (const path of droppedTopics) peer.waker.wakeTopic(path);
    for (const update of updates) {
      const { topic, serial, runs } = update;
      if (runs.length === 0 || !peer.schemas.hurryIfOwed(topic)) continue;
      // No consumer may meet a message ahead of its schema. The feed tries again, and the cursors go on.
      feed.write({ replies: [{ topic, serial, failure: `the topic's schemas have not reached ${peer.name} yet` }] });
      update.runs = [];
    }
    if (updates.length > 0) link.write({ updates });
  });
  link.on('data', ({ replies }: ReplyFrame) => feed.write({ replies }));
  try {
    return await Promise.race([linkLife.ended, feedLife.ended]);
  } finally {
    removeFeed?.();
    client.close();
  }
}

/** Keeps the peer supplied with settings, schemas and the feed of every live broker, until the replicator stops. */
export async function sendToPeer(local: LocalRegion, name: string, address: string): Promise<void> {
  const { brokers } = local.shardMap;
  const schemas = await SchemaSharer.open(local, name);
  local.signal.throwIfAborted();
  const peer: Peer = {
    name,
    schemas,
    client: dial(Replicator, address),
    metadata: headers({ [REGION_HEADER]: local.region.name, [PEER_HEADER]: name }),
    waker: new Waker(local, name),
  };
  keepAttempting(local, local.signal, `share settings with ${address}`, (signal) =>
    shareSettings(local, name, peer.client, peer.metadata, signal),
  );
  keepAttempting(local, local.signal, `share schemas with ${address}`, async (signal) => {
    const attendance = lifetimeOf(peer.client.attend({}, peer.metadata), signal);
    await attendance.opened;
    const client = dial(schemaProto.SchemaSharing, address);
    try {
      return await Promise.race([schemas.share(client, peer.metadata, signal), attendance.ended]);
    } finally {
      client.close();
    }
  });

  const relays = new Map<string, AbortController>();
  const startRelay = (broker: NodeRecord): void => {
    const relay = new AbortController();
    relays.set(broker.incarnation, relay);
    keepAttempting(local, relay.signal, `relay the feed of ${broker.serviceUrl}`, (signal) =>
      relayFeed(broker, peer, signal),
    );
  };
  for (const { value } of brokers.rows()) startRelay(value);
  const stopListening = brokers.onChange((_id, row, previous) => {
    if (row?.value.incarnation === previous?.value.incarnation) return;
    if (row) startRelay(row.value);
    if (!previous) return;
    relays.get(previous.value.incarnation)?.abort();
    relays.delete(previous.value.incarnation);
    peer.waker.wakeAll();
  });
  local.signal.addEventListener('abort', () => {
    stopListening();
    for (const relay of relays.values()) relay.abort();
    peer.client.close();
  });
}
