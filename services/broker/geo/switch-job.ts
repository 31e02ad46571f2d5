import { TopicName } from '../../../lib/log/names.js';
import { backoffMs, pause } from '../../../lib/runtime/async.js';
import { ADMIN } from '../admin/http.js';
import type { BrokerParts } from '../parts.js';
import type { Migration } from './migration-state.js';
import { MigrationSteps } from './migration-steps.js';
import { askOwners, pageOfTopics, type TopicFailure } from './owners.js';

export const HAND_OVER_PATH = `${ADMIN}/geo/hand-over`;
const WAITING_SHOWN_MAX = 5;

export interface HandedOver {
  readonly topic: string;
  readonly failure?: undefined;
}

/**
 * Has every topic of a namespace handed over, and then records that it has moved. Clients do not depend on it: they are
 * sent on topic by topic. So it keeps nothing, and any broker can do it again from the start.
 */
export class SwitchJob {
  handedOver = 0;
  waiting: readonly TopicFailure[] = [];
  readonly done: Promise<void>;

  constructor(
    private readonly parts: BrokerParts,
    private readonly namespace: string,
    readonly migration: Migration,
    private readonly signal: AbortSignal,
  ) {
    this.done = this.#run();
  }

  async #run(): Promise<void> {
    const steps = new MigrationSteps(this.parts, this.namespace);
    for (let after: string | undefined = ''; after !== undefined;) {
      const page = await pageOfTopics(this.parts, `${this.namespace}/`, after);
      for (let { names } = page, failures = 0; names.length > 0; failures++) {
        const current = await steps.current();
        if (this.signal.aborted || current?.phase !== 'switching') return;
        if (current.startedAtMs !== this.migration.startedAtMs) return;
        const answers = await askOwners<HandedOver>(this.parts, HAND_OVER_PATH, names);
        const failed = answers.filter((answer) => answer.failure !== undefined);
        this.handedOver += names.length - failed.length;
        this.waiting = failed.slice(0, WAITING_SHOWN_MAX);
        names = failed.map(({ topic }) => TopicName.parse(topic));
        if (names.length > 0) await pause(backoffMs(failures), this.signal);
      }
      after = page.next;
    }
    await steps.finish(this.migration);
  }
}
