import { blockFirstEntry, blockLastEntry, blockLedgerId } from '../../../lib/ledger/block.js';
import type { Consumer } from '../../../services/broker/topic/consumer.js';
import type { Team } from '../clients/team.js';
import type { GeoRegion } from '../geo/region.js';
import type { Broker } from '../nodes/broker-node.js';
import type { Disk } from '../world/disk.js';

export interface ReceivedFrame {
  readonly bookie: string;
  readonly blocks: readonly Buffer[];
  readonly recovery: boolean;
  /** The kernel's step when it arrived. */
  readonly step: number;
}

export interface Message {
  readonly topic: string;
  readonly producer: string;
  readonly sequenceId: number;
  readonly key: string;
  readonly isDelayed: boolean;
  readonly payload: Buffer;
}

/** What is seen at the seams between the real code and the simulated world, at the moment when it happens. */
export interface Facts {
  /** A key of the metadata has changed. No value means that it was deleted. */
  stored: [key: string, value: Buffer | undefined];
  /** A bookie has put itself on the list of those that are running. */
  bookieListed: [bookie: string, disk: Disk];
  /** A block has left for a bookie. */
  sent: [block: Buffer];
  /** A bookie has acknowledged a block. */
  acked: [block: Buffer, frame: ReceivedFrame];
  /** A bookie has answered a request to fence. */
  fenced: [bookie: string, ledgerId: number];
  /** A bookie has answered a fencing read with "absent". */
  deniedToRecovery: [bookie: string, ledgerId: number, entry: number];
  /** A ledger client has told its writer that a block is confirmed. */
  confirmed: [block: Buffer];
  /** A ledger client has handed a block to a reader. */
  shown: [block: Buffer];
  /** A ledger client has told its caller where a ledger ends. */
  recovered: [ledgerId: number, lastEntry: number];
  /** A broker has taken a member of a team, who asked at that step of the kernel. */
  joined: [consumer: Consumer, askedAtStep: number];
  /** A broker has sent an entry to a member. */
  dispatched: [team: Team, consumer: Consumer, offset: number, redeliveryCount: number, payload: Buffer];
  /** A broker is about to hear that a member has done with an entry. */
  released: [consumer: Consumer, offset: number, how: 'acked' | 'returned'];
  /** A service has started, with its clock this far ahead. */
  clockSet: [host: string, skewMs: number];
  /** A machine has lost power. */
  powerLost: [];
  /** A broker has taken in replies from another region. */
  feedAnswered: [broker: Broker, from: GeoRegion, to: GeoRegion];

  // The rest are as the clients see them.
  published: [message: Message];
  receipted: [message: Message, offset: number];
  subscribed: [subscription: string];
  delivered: [topic: string, subscription: string, offset: number, payload: Buffer];
  deliveredToTeam: [topic: string, offset: number, payload: Buffer];
  ackSent: [subscription: string, offsets: readonly number[]];
  ackReceipted: [subscription: string, offsets: readonly number[]];
}

export function describeBlock(block: Buffer): string {
  return `${blockLedgerId(block)}:${blockFirstEntry(block)}-${blockLastEntry(block)}`;
}
