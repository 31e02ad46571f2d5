import { status, type Server, type ServerDuplexStream } from '@grpc/grpc-js';
import pLimit from 'p-limit';
import type { BrokerReplicationHandlers } from '../../../proto/generated/geminga/BrokerReplication.js';
import type { ReplyFrame, ReplyFrameInput } from '../../../proto/generated/geminga/ReplyFrame.js';
import type { TopicReplyInput } from '../../../proto/generated/geminga/TopicReply.js';
import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import type { UpdateFrame, UpdateFrameInput } from '../../../proto/generated/geminga/UpdateFrame.js';
import { BrokerReplication, REGION_HEADER } from '../../../proto/replication.js';
import { TopicName } from '../../../lib/log/names.js';
import { vectorToRecord } from '../../../lib/log/vector.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { headerOf } from '../../../lib/runtime/grpc.js';
import { TurnBatch } from '../../../lib/runtime/turn.js';
import type { Catalog } from '../catalog.js';
import { toBrokerError } from '../errors.js';
import type { TopicRegistry } from '../ownership/topic-registry.js';
import type { Topic } from '../topic/topic.js';
import { applyUpdate } from './apply.js';
import { FeedLink, type FeedLinks } from './feed-links.js';

export interface ReplicationParts {
  readonly topics: TopicRegistry;
  readonly catalog: Catalog;
  readonly feedLinks: FeedLinks;
}

const WAKES_AT_ONCE = 16;
const APPLYING_BYTES_MAX = 64 << 20;

function serveFeed(call: ServerDuplexStream<ReplyFrame, UpdateFrameInput>, parts: ReplicationParts): void {
  const { topics, catalog, feedLinks } = parts;
  const peer = headerOf(call, REGION_HEADER);
  if (feedLinks.isOpen(peer)) {
    call.emit('error', { code: status.ALREADY_EXISTS, details: `another replicator is feeding ${peer}` });
    return;
  }
  const link = new FeedLink((frame) => call.write(frame));
  const waking = new Set<string>();
  const limit = pLimit(WAKES_AT_ONCE);
  const wake = async (path: string): Promise<void> => {
    waking.delete(path);
    try {
      const name = TopicName.parse(path);
      // The replicator may have heard of a change to the namespace first.
      if (catalog.peersOf(name.namespace).includes(peer)) await topics.wake(name);
      else link.noteDropped(path);
    } catch (error) {
      if (toBrokerError(error).kind !== 'notFound') link.noteDropped(path);
    }
  };
  // An empty frame tells the replicator that it has the job.
  call.write({});
  feedLinks.open(peer, link);
  call.on('data', ({ replies, wakeTopics }: ReplyFrame) => {
    for (const reply of replies) link.onReply(reply);
    for (const path of wakeTopics) {
      if (!waking.has(path)) void limit(wake, path);
      waking.add(path);
    }
  });
  call.on('end', () => call.end());
  call.once('close', () => {
    limit.clearQueue();
    feedLinks.close(peer);
  });
}

function serveApply(
  call: ServerDuplexStream<UpdateFrame, ReplyFrameInput>,
  { topics, catalog }: ReplicationParts,
): void {
  const peer = headerOf(call, REGION_HEADER);
  const replies = new TurnBatch<TopicReplyInput>((batch) => call.write({ replies: batch }));
  /** A topic's updates wait for one load together, so they are applied in the order in which they came. */
  const opening = new Map<string, Promise<Topic>>();
  let applyingBytes = 0;

  const open = async (path: string): Promise<Topic> => {
    const name = TopicName.parse(path);
    if (!catalog.peersOf(name.namespace).includes(peer)) {
      throw new Error(`namespace ${name.namespace} is not replicated with ${peer} here`);
    }
    return topics.open(name, 'always');
  };
  const apply = async (update: TopicUpdate): Promise<void> => {
    const { topic: path, serial } = update;
    const bytes = update.runs.reduce((sum, run) => sum + run.entries.length, 1024);
    if ((applyingBytes += bytes) > APPLYING_BYTES_MAX) call.pause();
    const opened = opening.get(path) ?? open(path).finally(() => opening.delete(path));
    opening.set(path, opened);
    try {
      const topic = await opened;
      await applyUpdate(topic, update);
      replies.add({ topic: path, serial, vector: vectorToRecord(topic.reader.vector) });
    } catch (error) {
      replies.add({ topic: path, serial, failure: messageOf(error) || 'failed' });
    }
    if ((applyingBytes -= bytes) <= APPLYING_BYTES_MAX / 2) call.resume();
  };
  call.on('data', ({ updates }: UpdateFrame) => {
    for (const update of updates) void apply(update);
  });
  call.on('end', () => call.end());
}

/** The broker's side of replication: it feeds its topics to the region's replicator, and applies what that brings. */
export function addReplicationService(server: Server, parts: ReplicationParts): void {
  server.addService(BrokerReplication.service, {
    Feed: (call) => {
      serveFeed(call, parts);
    },
    Apply: (call) => {
      serveApply(call, parts);
    },
  } satisfies BrokerReplicationHandlers);
}
