import type { MessageId } from '../../client/index.js';

/** Where a client is. */
export interface Whereabouts {
  /** It changes whenever the client may have come to another site. */
  readonly stay: number;
  /** For an id that has just come. */
  siteOf(id: MessageId): number;
}

export const IN_ONE_REGION: Whereabouts = { stay: 0, siteOf: () => 0 };
