import { linkStates } from '../../../lib/metadata/link-states.js';
import type { Region } from '../../../lib/metadata/region.js';

/** As the replicators list it. Undefined if one of them reaches the peer, or if the list cannot be read. */
export async function linkFailure(region: Region, peer: string): Promise<string | undefined> {
  const rows = await linkStates(region)
    .list()
    .catch(() => undefined);
  if (!rows) return undefined;
  if (rows.length === 0) return `no replicator is running in ${region.name}`;
  const links = rows.flatMap(({ value }) => value.links).filter((link) => link.peer === peer);
  if (links.length === 0) return `no replicator has ${peer} among its --peers`;
  if (links.some(({ isConnected }) => isConnected)) return undefined;
  // Whatever answers at the peer's address has a say in it, and it is shown in a terminal.
  return links.find(({ failure }) => failure)?.failure.replace(/\p{Cc}/gu, ' ');
}

/** For a broker whose feed to the peer no replicator carries. */
export async function whyNoLink(region: Region, peer: string): Promise<string> {
  const failure = await linkFailure(region, peer);
  return `no replicator has a link to ${peer}${failure ? `: ${failure}` : ''}`;
}
