import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ILeaseKeepAliveResponse, IResponseHeader } from 'etcd3';
import type { EtcdMembers } from './etcd-members.js';

/** How long a dead node stays listed, and so how soon its work is taken over. Safety does not depend on it. */
export const LEASE_SECONDS = 3;
/** A follower passes a call on to the leader, and would wait for a frozen one for longer than the lease lasts. */
export const LEASE_ATTEMPT_MS = 1000;

/** The leases that are renewed in one turn share a call, which costs both ends far more than what it carries. */
export class Renewals {
  #gathering: { readonly ids: string[]; readonly living: Promise<Set<string>> } | undefined;

  constructor(private readonly members: EtcdMembers) {}

  /** False if the lease has lapsed. */
  async renew(id: string): Promise<boolean> {
    if (!this.#gathering) {
      const ids: string[] = [];
      this.#gathering = { ids, living: nextTurn().then(() => this.#send(ids)) };
    }
    this.#gathering.ids.push(id);
    return (await this.#gathering.living).has(id);
  }

  async #send(ids: readonly string[]): Promise<Set<string>> {
    this.#gathering = undefined;
    const { replies } = await this.members.ask(async ({ leaseClient }, options) => {
      const stream = (await leaseClient.leaseKeepAlive(options)) as unknown as Duplex;
      for (const ID of ids) stream.write({ ID });
      const all: ILeaseKeepAliveResponse[] = [];
      return new Promise<{ header: IResponseHeader; replies: typeof all }>((resolve, reject) => {
        stream.end().on('error', reject);
        stream.on('data', (reply: ILeaseKeepAliveResponse) => {
          if (all.push(reply) === ids.length) resolve({ header: reply.header, replies: all });
        });
      });
    }, LEASE_ATTEMPT_MS);
    return new Set(replies.filter(({ TTL }) => Number(TTL) > 0).map(({ ID }) => ID));
  }
}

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
  async renew(renewals: Renewals): Promise<boolean> {
    if (this.members.term > this.term) return false;
    return (await renewals.renew(this.id)) && this.members.term <= this.term;
  }

  /** If this fails, the lease runs out by itself. */
  async revoke(): Promise<void> {
    await this.members
      .ask(({ leaseClient }, options) => leaseClient.leaseRevoke({ ID: this.id }, options))
      .catch(() => undefined);
  }
}
