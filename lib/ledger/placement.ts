import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import { DEFAULT_GROUP, type RosterEntry } from '../metadata/roster.js';

export type Placement = Pick<LedgerRecord, 'writeQuorum' | 'ackQuorum' | 'groups' | 'fallbackGroups' | 'mayUseReserve'>;
export type Site = Pick<RosterEntry, 'id' | 'zone' | 'rack' | 'group' | 'freeBytes' | 'isDraining'>;

export const ANYWHERE: Omit<Placement, 'writeQuorum' | 'ackQuorum'> = {
  groups: [],
  fallbackGroups: [],
  mayUseReserve: false,
};

/** So that one empty disk among full ones does not get every write. */
const WEIGHT_OVER_MEDIAN_MAX = 3;

export interface Choice {
  readonly placement: Placement;
  /** Every bookie of the region, whatever its state. */
  readonly all: readonly Site[];
  /** Those that could take the ledger now. */
  readonly candidates: readonly Site[];
  readonly kept: readonly Site[];
  readonly count: number;
  /** Within its group, a site with a lower number goes first. */
  readonly handicap: (site: Site) => number;
  /** From 0 up to 1. */
  readonly draw: (site: Site) => number;
}

/** For a message. */
export function inGroups({ groups, fallbackGroups }: Placement): string {
  return groups.length > 0 ? ` in bookie group ${[...groups, ...fallbackGroups].join(' or ')}` : '';
}

/** Gives 0 for a ledger's own bookies, 1 for those that it falls back on, and undefined for the rest. */
export function tierOf(placement: Placement, all: readonly Site[]): (site: Site) => number | undefined {
  const { groups, fallbackGroups, ackQuorum, mayUseReserve } = placement;
  if (groups.length > 0) {
    return ({ group }) => (groups.includes(group) ? 0 : fallbackGroups.includes(group) ? 1 : undefined);
  }
  // A group's bookies are its own even when others fail or fill up, unless the region was set up with no others.
  const mayIntrude =
    mayUseReserve || all.filter(({ group, isDraining }) => group === DEFAULT_GROUP && !isDraining).length < ackQuorum;
  return ({ group }) => (group === DEFAULT_GROUP ? 0 : mayIntrude ? 1 : undefined);
}

/** Up to `count` sites: by group, then handicap, then the zones and racks with the fewest copies, then by weighted lot. */
export function chooseSites({ placement, all, candidates, kept, count, handicap, draw }: Choice): Site[] {
  const tier = tierOf(placement, all);
  const eligible = candidates.filter((site) => !site.isDraining && tier(site) !== undefined);
  const medianBytes = eligible.map(({ freeBytes }) => freeBytes).sort((a, b) => a - b)[(eligible.length - 1) >> 1] ?? 0;
  const ranked = eligible.map((site) => {
    const weight = 1 + Math.min(site.freeBytes, WEIGHT_OVER_MEDIAN_MAX * medianBytes);
    // The least of exponential draws falls to each site in proportion to its weight.
    return { site, tier: tier(site) ?? 0, handicap: handicap(site), lot: -Math.log1p(-draw(site)) / weight };
  });
  const taken = [...kept];
  const inZone = (site: Site): number => taken.filter(({ zone }) => zone === site.zone).length;
  const inRack = (site: Site): number =>
    taken.filter(({ zone, rack }) => rack !== '' && zone === site.zone && rack === site.rack).length;
  while (taken.length < kept.length + count) {
    ranked.sort(
      (one, other) =>
        one.tier - other.tier ||
        one.handicap - other.handicap ||
        inZone(one.site) - inZone(other.site) ||
        inRack(one.site) - inRack(other.site) ||
        one.lot - other.lot,
    );
    const best = ranked.shift();
    if (!best) break;
    taken.push(best.site);
  }
  return taken.slice(kept.length);
}
