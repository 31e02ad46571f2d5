import type { Policies } from '../../../lib/metadata/policies.js';

/** Something that follows a loaded topic through its life. */
export interface TopicPart {
  /** Before the topic takes clients, and in the order of the parts. */
  load?(): Promise<void>;
  onPolicies?(previous: Policies): void;
  /** Every few seconds. */
  sweep?(nowMs: number): void;
  /** Keeps a topic that has no clients loaded. */
  readonly isBusy?: boolean;
  /** Before a clean unload, once the log is final and the clients are gone. */
  close?(): Promise<void>;
  /** Last, whatever has happened. Nothing may be written after it. */
  abandon?(): void;
}
