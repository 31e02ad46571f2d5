import type { Logger } from 'pino';
import type { Placement } from '../../../lib/ledger/placement.js';
import type { Policies } from '../../../lib/metadata/policies.js';
import type { Annexes } from '../log/annexes.js';
import type { LogReader } from '../log/log-reader.js';
import type { TopicLife } from '../log/offloaders.js';
import type { StoredBlocks } from '../log/stored-blocks.js';

/** What delayed delivery needs of its topic. */
export interface DelayHost {
  readonly life: TopicLife;
  readonly policies: Pick<Policies, 'delayedDelivery'>;
  readonly logger: Pick<Logger, 'warn'>;
  readonly reader: Pick<LogReader, 'endOffset' | 'vector' | 'heldFrom' | 'cached' | 'find' | 'vectorAt'>;
  /** Reads that go past the block cache. */
  readonly stored: Pick<StoredBlocks, 'read'>;
  readonly log: { readonly segments: { readonly placement: Partial<Placement> } };
  readonly annexes: Pick<Annexes, 'ofKind' | 'write' | 'remove' | 'read'>;
  /** Takes a checkpoint even if the log has not grown, and resolves once that is durable. */
  saveCheckpoint(): Promise<void>;
}
