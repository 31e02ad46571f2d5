import { OffloadLag } from '../../lib/metadata/offload-progress.js';
import { within } from '../../lib/runtime/async.js';
import { Slices } from '../../lib/runtime/slices.js';
import type { Parts } from './parts.js';

const WAIT_MS = 500;
const REST_PER_SURVEY_TIME = 4;

/** Adds up the waiting segments. With very many that outlasts a scrape, which then gets the last sum. */
export class LagSurvey {
  #latest: OffloadLag | undefined;
  #running: Promise<void> | undefined;
  #restsUntilMs = 0;

  constructor(
    private readonly segments: Pick<Parts['segments'], 'lives'>,
    private readonly policies: Pick<Parts['policies'], 'policiesOf'>,
  ) {}

  /** Undefined until the first survey has ended. */
  async lag(): Promise<OffloadLag | undefined> {
    if (performance.now() >= this.#restsUntilMs) {
      await within(WAIT_MS, (this.#running ??= this.#survey().finally(() => (this.#running = undefined))));
    }
    return this.#latest;
  }

  async #survey(): Promise<void> {
    const startMs = performance.now();
    const slices = new Slices();
    const due = new OffloadLag(Date.now());
    const policiesOf = this.policies.policiesOf.bind(this.policies);
    for (const life of this.segments.lives()) {
      due.add(life, policiesOf);
      if (slices.isOver) await slices.next();
    }
    this.#latest = due;
    const timeMs = performance.now() - startMs;
    if (timeMs > WAIT_MS) this.#restsUntilMs = performance.now() + REST_PER_SURVEY_TIME * timeMs;
  }
}
