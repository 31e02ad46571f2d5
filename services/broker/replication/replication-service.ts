import { status, type Server } from '@grpc/grpc-js';
import type { BrokerReplicationHandlers } from '../../../proto/generated/geminga/BrokerReplication.js';
import { BrokerReplication, REGION_HEADER } from '../../../proto/replication.js';
import { headerOf } from '../../../lib/runtime/grpc.js';
import { ApplyService } from './apply-service.js';
import { FeedService } from './feed-service.js';
import type { ReplicationParts } from './replication-parts.js';

/** The broker's side of replication: it feeds its topics to the region's replicator, and applies what that brings. */
export function addReplicationService(server: Server, parts: ReplicationParts): void {
  server.addService(BrokerReplication.service, {
    Feed: (call) => {
      const peer = headerOf(call, REGION_HEADER);
      if (parts.feedLinks.isOpen(peer)) {
        call.emit('error', { code: status.ALREADY_EXISTS, details: `another replicator is feeding ${peer}` });
        return;
      }
      // An empty frame tells the replicator that it has the job.
      call.write({});
      const service = new FeedService(parts, peer, (frame) => call.write(frame));
      call.on('data', service.onFrame.bind(service));
      call.on('end', () => call.end());
      call.once('close', service.close.bind(service));
    },
    Apply: (call) => {
      const service = new ApplyService(parts, headerOf(call, REGION_HEADER), call);
      call.on('data', service.onFrame.bind(service));
      call.on('end', () => call.end());
    },
  } satisfies BrokerReplicationHandlers);
}
