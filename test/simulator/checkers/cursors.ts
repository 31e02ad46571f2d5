import type { World } from '../world/world.js';

class Progress {
  readonly ackSent = new Set<number>();
  readonly ackReceipted = new Set<number>();
  /** After the last delivery on the present connection. */
  nextOffset = 0;
}

/** A subscription delivers in order, skips nothing unacknowledged, and repeats nothing whose ack had a receipt. */
export class Cursors {
  readonly #subscriptions = new Map<string, Progress>();

  constructor(world: World) {
    world.facts.on('subscribed', (name) => (this.#of(name).nextOffset = 0));
    world.facts.on('ackSent', (name, offsets) => {
      for (const offset of offsets) this.#of(name).ackSent.add(offset);
    });
    world.facts.on('ackReceipted', (name, offsets) => {
      for (const offset of offsets) this.#of(name).ackReceipted.add(offset);
    });
    world.facts.on('delivered', (_topic, name, offset) => {
      const progress = this.#of(name);
      const due = this.firstDue(name);
      if (offset < progress.nextOffset) world.fail('cursors', `${name} went back to offset ${offset}`);
      if (offset > due) world.fail('cursors', `${name} skipped offset ${due}, which was never acknowledged`);
      if (progress.ackReceipted.has(offset)) {
        world.fail('cursors', `${name} was sent offset ${offset} again after its ack had a receipt`);
      }
      progress.nextOffset = offset + 1;
    });
  }

  /** The first offset that the subscription still has to deliver on its present connection. */
  firstDue(name: string): number {
    const { ackSent, nextOffset } = this.#of(name);
    let offset = nextOffset;
    while (ackSent.has(offset)) offset++;
    return offset;
  }

  #of(name: string): Progress {
    const progress = this.#subscriptions.get(name) ?? new Progress();
    this.#subscriptions.set(name, progress);
    return progress;
  }
}
