import { status, type Server } from '@grpc/grpc-js';
import type { BrokerReplicationHandlers } from '../../../proto/generated/geminga/BrokerReplication.js';
import { BrokerReplication, CLAIM_HEADER, REGION_HEADER } from '../../../proto/replication.js';
import { headerOf } from '../../../lib/runtime/grpc.js';
import { ApplyService } from './apply-service.js';
import { FeedService } from './feed-service.js';
import type { ReplicationParts } from './replication-parts.js';

/** The broker's side of replication: it feeds its topics to the region's replicator, and applies what that brings. */
export function addReplicationService(server: Server, parts: ReplicationParts): void {
  /** By peer: the way to end its open feed. */
  const displacers = new Map<string, () => void>();
  server.addService(BrokerReplication.service, {
    Feed: (call) => {
      const peer = headerOf(call, REGION_HEADER);
      // The replicator that has the feed may be frozen.
      if (headerOf(call, CLAIM_HEADER)) displacers.get(peer)?.();
      if (displacers.has(peer)) {
        call.emit('error', { code: status.ALREADY_EXISTS, details: `another replicator is feeding ${peer}` });
        return;
      }
      // An empty frame tells the replicator that it has the job.
      call.write({});
      const service = new FeedService(parts, peer, (frame) => call.write(frame));
      const onFrame = service.onFrame.bind(service);
      const close = (): void => {
        call.off('data', onFrame).off('close', close);
        displacers.delete(peer);
        service.close();
      };
      displacers.set(peer, () => {
        close();
        call.emit('error', { code: status.ABORTED, details: `another replicator has claimed the feed to ${peer}` });
      });
      call.on('data', onFrame);
      call.on('end', () => call.end());
      call.once('close', close);
    },
    Apply: (call) => {
      const service = new ApplyService(parts, headerOf(call, REGION_HEADER), call);
      call.on('data', service.onFrame.bind(service));
      call.on('end', () => call.end());
    },
  } satisfies BrokerReplicationHandlers);
}
