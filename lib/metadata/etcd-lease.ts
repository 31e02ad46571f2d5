import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import type { ILeaseKeepAliveResponse } from 'etcd3';
import type { EtcdMembers } from './etcd-members.js';

/** How long a dead node stays listed, and so how soon its work is taken over. Safety does not depend on it. */
export const LEASE_SECONDS = 3;
/** A follower passes a call on to the leader, and would wait for a frozen one for longer than the lease lasts. */
export const LEASE_ATTEMPT_MS = 1000;

export class Lease {
  private constructor(
    private readonly members: EtcdMembers,
    readonly id: string,
    private readonly term: number,
  ) {}

  static async grant(members: EtcdMembers): Promise<Lease> {
    const { ID, header } = await members.ask(
      ({ leaseClient }, options) => leaseClient.leaseGrant({ TTL: LEASE_SECONDS }, options),
      LEASE_ATTEMPT_MS,
    );
    return new Lease(members, ID, Number(header.raft_term));
  }

  /**
   * False if it has lapsed, or is older than the last election. A leader that was frozen and wakes up revokes the
   * leases that it knows, since it has seen none of their renewals.
   */
  async renew(): Promise<boolean> {
    if (this.members.term > this.term) return false;
    const { TTL } = await this.members.ask(async ({ leaseClient }, options) => {
      const stream = (await leaseClient.leaseKeepAlive(options)) as unknown as Duplex;
      stream.end({ ID: this.id });
      const [reply] = (await once(stream, 'data')) as [ILeaseKeepAliveResponse];
      return reply;
    }, LEASE_ATTEMPT_MS);
    return Number(TTL) > 0 && this.members.term <= this.term;
  }

  /** If this fails, the lease runs out by itself. */
  async revoke(): Promise<void> {
    await this.members
      .ask(({ leaseClient }, options) => leaseClient.leaseRevoke({ ID: this.id }, options))
      .catch(() => undefined);
  }
}
