// The bodies of the routes under /admin/v2/storage, which `geminga bookie` reads.

export type BookieState = 'writable' | 'read-only' | 'draining' | 'drained' | 'down';

export interface BookieReport {
  readonly id: string;
  readonly address: string;
  readonly zone: string;
  readonly rack: string;
  readonly group: string;
  readonly state: BookieState;
  readonly freeBytes: number;
  readonly capacityBytes: number;
  /** How many name any life of its folder. */
  readonly ledgers: number;
}

/** A ledger holds a topic's messages, something made from them, or the cursors of a shard's topics. */
export interface LedgerReport {
  readonly ledgerId: number;
  readonly topic?: string;
  /** `compacted` or `delays`, for what is made from a topic's messages. */
  readonly annex?: string;
  readonly shard?: number;
}

export interface TroubleReport extends LedgerReport {
  readonly cause: string;
}

export interface Troubles {
  readonly troubledCount: number;
  /** The oldest of them. */
  readonly troubled: TroubleReport[];
}

export interface Weakness {
  readonly cause: string;
  /** What the operator must do, if no bookie can take the missing copy. */
  readonly remedy?: string;
}

export type WeakReport = LedgerReport & Weakness;

export interface Strength {
  /** Ledgers that are troubled, or have fewer whole copies on bookies that answer than their write quorum. */
  readonly belowFullStrength: number;
  /** The oldest of those that are not troubled. */
  readonly weak: WeakReport[];
}

export interface StorageReport extends Troubles, Strength {
  readonly bookies: BookieReport[];
  readonly ledgers: number;
}

/**
 * Its troubles are those of the ledgers that still name the bookie. Once none does, its troubles and its strength are
 * those of the ledgers of which the bookie may still have a copy.
 */
export interface DrainReport extends Troubles, Strength {
  readonly bookie: BookieReport;
  readonly isDraining: boolean;
  /** Why some ledger has nowhere to go, if one has not. */
  readonly obstacle?: string;
}

export interface LossReport extends LedgerReport {
  /** Nothing needs doing; the bucket has the ledger's messages; it can be made again; or the rest of the report applies. */
  readonly verdict: 'whole' | 'archived' | 'derived' | 'damaged';
  readonly isAccepted: boolean;
  /** That are known to have existed. An entry is one send, or one write of cursors. */
  readonly lostEntries: number;
  /** The first of them, by their numbers in the ledger. */
  readonly lostRanges: { readonly firstEntry: number; readonly lastEntry: number }[];
  readonly keptEntries: number;
  /** Whether further entries may have followed the last that is known. */
  readonly mayHaveLostTail: boolean;
  /** The regions that its topic is replicated with. */
  readonly peers: string[];
  /** Bookies that may hold what is missing, if their disks are intact. */
  readonly downBookies: { readonly id: string; readonly address: string }[];
}
