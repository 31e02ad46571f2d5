import type { Event } from '../history.js';
import { keyOf, nameOf, type Report } from '../violations.js';
import { regionOf } from './sites.js';

/** What a topic held at the end, in a site that was left. */
export class SiteLog {
  readonly region: string;
  readonly keys: number[] = [];
  readonly places: number[] = [];
  readonly indexes = new Map<number, number>();

  constructor(
    readonly site: number,
    private readonly report: Report,
  ) {
    this.region = regionOf(site);
  }

  add(event: Event): void {
    const [key, place] = [keyOf(event), event.place ?? 0];
    if (this.indexes.has(key)) {
      this.report('duplicated', `${nameOf(key)} is in ${this.region} twice`);
      return;
    }
    if (place <= (this.places.at(-1) ?? -1)) {
      this.report('reordered', `the ids in ${this.region} do not rise at ${nameOf(key)}`);
    }
    this.indexes.set(key, this.keys.push(key) - 1);
    this.places.push(place);
  }

  /** What a client has seen here must still be here, and under the same id if that is known to be its own. */
  confirm(event: Event, how: string, isIdExact: boolean): void {
    const key = keyOf(event);
    const index = this.indexes.get(key);
    if (index === undefined) this.report('lost', `${nameOf(key)} ${how} in ${this.region}, and is not there`);
    else if (isIdExact && this.places[index] !== event.place) {
      this.report('duplicated', `${nameOf(key)} ${how} in ${this.region} under one id, and is there under another`);
    }
  }
}
