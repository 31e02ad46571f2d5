import type { TopicName } from '../../../../lib/log/names.js';
import { REGIONS, type Globe } from '../globe.js';
import type { GeoRegion } from '../region.js';

interface Composed {
  readonly label: string;
  readonly topic: TopicName;
  readonly sequenceId: number;
  /** 0 unless it is a batch. */
  readonly batchSize: number;
  /** The regions that it names, if any. */
  readonly named: readonly string[];
  readonly payload: Buffer;
}

/** One message of a send. It is what consumers acknowledge. */
export interface Message {
  readonly label: string;
  readonly send: Send;
  readonly index: number;
}

/** One entry, however many regions it was sent to. */
export interface Send extends Composed {
  readonly messages: Message[];
  readonly sentTo: Set<GeoRegion>;
  readonly receiptedBy: Set<GeoRegion>;
  readonly deliveredBy: Set<GeoRegion>;
  /** The sends of its producer that went before it to every region that it went to. */
  follows: readonly Send[];
}

const isLiving = ({ isDestroyed }: GeoRegion) => !isDestroyed;

/** The truth about what was sent, and so what each region must deliver, may deliver, and in which order. */
export class Sends {
  readonly #byPayload = new Map<string, Send>();

  /** By region: the blocks that its bookies have acknowledged, while the zero-loss policy is on. */
  readonly #stored = new Map<GeoRegion, Buffer[]>();

  constructor(private readonly globe: Globe) {
    if (!globe.isZeroLoss) return;
    globe.world.facts.on('acked', (block) => {
      const region = globe.living.find(({ bookies }) =>
        bookies.some(({ process }) => process === globe.world.kernel.current),
      );
      if (region) this.#stored.set(region, [block, ...(this.#stored.get(region) ?? [])]);
    });
  }

  nextLabel(): string {
    return `m${this.#byPayload.size}`;
  }

  add(composed: Composed): Send {
    const places = {
      sentTo: new Set<GeoRegion>(),
      receiptedBy: new Set<GeoRegion>(),
      deliveredBy: new Set<GeoRegion>(),
    };
    const send: Send = { ...composed, ...places, messages: [], follows: [] };
    for (let index = 0; index < (send.batchSize || 1); index++) {
      send.messages.push({ label: send.batchSize > 0 ? `${send.label}.${index}` : send.label, send, index });
    }
    this.#byPayload.set(send.payload.toString('latin1'), send);
    return send;
  }

  /** `ahead` are the sends that the region has stored if it stores this one. */
  transmitted(send: Send, region: GeoRegion, ahead: readonly Send[]): void {
    const naming = send.named.length > 0 ? ` for ${send.named.join(' and ')}` : '';
    this.globe.world.trace(`sends ${send.label}${naming} to ${region.name}, as sequence id ${send.sequenceId}`);
    send.follows = send.sentTo.size === 0 ? ahead : send.follows.filter((earlier) => ahead.includes(earlier));
    send.sentTo.add(region);
  }

  receipted(send: Send, region: GeoRegion): void {
    const { world, isZeroLoss } = this.globe;
    world.trace(`has a receipt for ${send.label}`);
    world.count(isZeroLoss ? 'send receipted under the zero-loss policy' : 'send receipted');
    if (send.sentTo.size > 1) world.count('send repeated in another region');
    send.receiptedBy.add(region);
    const holds = (blocks: Buffer[]) => blocks.some((block) => block.includes(send.payload));
    if (isZeroLoss && ![...this.#stored].some(([other, blocks]) => other !== region && holds(blocks))) {
      world.fail('zero loss', `${region.name} gave a receipt for ${send.label}, which no other region has stored`);
    }
  }

  /** Undefined, and the run has failed, unless the region may deliver it. */
  delivered(topic: TopicName, region: GeoRegion, payload: Buffer): Send | undefined {
    const send = this.#byPayload.get(payload.toString('latin1'));
    if (send?.topic === topic && [...send.sentTo].some((source) => this.reaches(send, source, region.name))) {
      send.deliveredBy.add(region);
      return send;
    }
    this.globe.world.fail(
      'audience',
      `${region.name} delivered ${send?.label ?? 'an entry'}, which was not meant for it`,
    );
    return undefined;
  }

  isForAll(send: Send): boolean {
    return REGIONS.every((name) => [...send.sentTo].every((source) => this.reaches(send, source, name)));
  }

  /** What the region must come to deliver, unless another is destroyed first. */
  owedBy(region: GeoRegion, topic: TopicName): Send[] {
    return [...this.#byPayload.values()].filter((send) => send.topic === topic && this.#isOwed(send, region));
  }

  /** `earlier` is what the region has delivered so far on one connection. */
  checkOnce(region: GeoRegion, earlier: ReadonlySet<Send>, send: Send): void {
    if (earlier.has(send)) this.globe.world.fail('once', `${region.name} delivered ${send.label} twice`);
  }

  /** `earlier` is what the region has delivered so far from the topic's start. */
  checkOrder(region: GeoRegion, earlier: ReadonlySet<Send>, send: Send): void {
    const overtaken = send.follows.find((other) => !earlier.has(other) && String(other.named) === String(send.named));
    if (overtaken) this.globe.world.fail('order', `${region.name} delivered ${send.label} ahead of ${overtaken.label}`);
  }

  #isOwed(send: Send, region: GeoRegion): boolean {
    const reaches = (source: GeoRegion) => this.reaches(send, source, region.name);
    // One that names two regions has no third copy, and a run may destroy them both.
    const hasCopy = () =>
      send.named.length === 0 ||
      this.globe.living.some((holder) => this.#stored.get(holder)?.some((block) => block.includes(send.payload)));
    const isSafe = (source: GeoRegion) =>
      isLiving(source) || (this.globe.isZeroLoss && source.name !== region.name && hasCopy());
    if (send.deliveredBy.has(region) || [...send.receiptedBy].filter(isSafe).some(reaches)) return true;
    return [...send.deliveredBy].some(isLiving) && [...send.sentTo].every(reaches);
  }

  reaches({ named }: Send, source: GeoRegion, to: string): boolean {
    const [unroutedFrom, unroutedTo] = this.globe.unrouted ?? [];
    if (source.name === to) return true;
    return (named.length === 0 || named.includes(to)) && !(source.name === unroutedFrom && to === unroutedTo);
  }
}
