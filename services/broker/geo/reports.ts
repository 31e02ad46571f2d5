import type { Migration } from './migration-state.js';

/** What a peer is still to get. */
export interface Lag {
  readonly entries: number;
  readonly messages: number;
  readonly bytes: number;
  /** The age of the oldest of the entries. */
  readonly seconds: number;
  /** The messages and bytes are extrapolated from the start of a long backlog. */
  readonly isEstimate: boolean;
  readonly cursorChanges: number;
}

export interface PeerFinding extends Lag {
  readonly peer: string;
  /** Why the figures may be wrong. Without it, the peer has answered about this topic just now. */
  readonly doubt?: string;
  /** Those that the peer lacks and is not to get, because of a route or of the regions that a message names. */
  readonly withheldEntries: number;
  /** In this region or in the peer, whichever has more. Their acks do not get there. */
  readonly regionalSubscriptions: number;
}

export interface TopicFinding {
  readonly topic: string;
  /** Why it could not be examined. Nothing else is known then. */
  readonly failure?: string;
  readonly peers: readonly PeerFinding[];
  /** Why the zero-loss policy refuses sends. */
  readonly sendRefusal?: string;
  /** What only this region has, and replication does not carry. */
  readonly regional?: string;
}

export interface FindingsPage {
  readonly topics: readonly TopicFinding[];
  /** The `after` of the next page, if there is one. */
  readonly next?: string;
}

export type Likeness = 'same' | 'different' | 'unknown';

export interface Comparison {
  readonly peer: string;
  readonly settings: Likeness;
  readonly schemas: Likeness;
  /** Why they are unknown. */
  readonly failure?: string;
}

export interface NamespaceReport {
  readonly region: string;
  readonly namespace: string;
  /** Whether the namespace, or any of its topics, has the zero-loss policy. */
  readonly isZeroLoss: boolean;
  /** With each region that the namespace, or any of its topics, is replicated with. */
  readonly comparisons: readonly Comparison[];
  readonly migration?: Migration;
}

export interface SwitchReport {
  readonly migration: Migration;
  readonly handedOver: number;
  /** The first few topics that are holding it up. */
  readonly waiting: readonly { readonly topic: string; readonly failure: string }[];
}
