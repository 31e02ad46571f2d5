import { ScanPace } from '../../../lib/metadata/scan-pace.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { BrokerParts } from '../parts.js';
import type { Symptom } from './chart.js';
import type { RegionCheck } from './region-checks.js';

/** So that a check of a large region takes a small share of its broker's time. */
const REST_PER_RUN_TIME = 20;
/** On its way, too, a long run takes a fifth of the time. */
const REST_PER_PAGE_TIME = 4;
const REST_MS_MAX = 15 * 60_000;
/** In patiences: before the first run, and after one that has failed or found something. */
const SHORT_GAP = 0.5;

/** Runs a check in the background, now and then, and keeps what it last saw. */
export class PacedCheck {
  symptoms: readonly Symptom[] = [];
  /** Why the last run failed. What was seen before it stands. */
  failure: string | undefined;
  #last = { endMs: Date.now(), tookMs: 0, wasClean: false };
  #isRunning = false;

  constructor(
    private readonly parts: BrokerParts,
    private readonly check: RegionCheck,
  ) {}

  /** Starts a run, if one is due. */
  nudge(nowMs: number): void {
    const { config } = this.parts;
    const { kind, gap } = this.check;
    if (config.doctorMute.includes(kind)) {
      [this.symptoms, this.failure] = [[], undefined];
      return;
    }
    const { endMs, tookMs, wasClean } = this.#last;
    const gapMs = (wasClean ? gap : Math.min(gap, SHORT_GAP)) * config.doctorPatienceSeconds * 1000;
    // A failure has mostly waited for a time-out, which is no work.
    const restMs = this.failure ? tookMs : Math.min(REST_MS_MAX, tookMs * REST_PER_RUN_TIME);
    if (!this.#isRunning && nowMs - endMs >= Math.max(gapMs, restMs)) void this.#run(nowMs);
  }

  async #run(seenAtMs: number): Promise<void> {
    this.#isRunning = true;
    const startMs = Date.now();
    const pace = new ScanPace(REST_PER_PAGE_TIME, this.parts.region.store.closed);
    try {
      const symptoms: Symptom[] = [];
      for await (const symptom of this.check.run(this.parts, pace)) symptoms.push({ ...symptom, seenAtMs });
      [this.symptoms, this.failure] = [symptoms, undefined];
    } catch (error) {
      this.failure = `${this.check.what}: ${messageOf(error)}`;
    }
    this.#last = {
      endMs: Date.now(),
      tookMs: Date.now() - startMs - pace.restedMs,
      wasClean: !this.failure && this.symptoms.length === 0,
    };
    this.#isRunning = false;
  }
}
