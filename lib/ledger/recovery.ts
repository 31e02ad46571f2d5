import type { Fragment } from '../../proto/generated/geminga/Fragment.js';
import type { LedgerRecord } from '../../proto/generated/geminga/LedgerRecord.js';
import type { BookieLink } from './bookie-link.js';
import { BlockRead, describeMiss, verifiedBlocks } from './block-read.js';
import { blockFirstEntry, blockLastEntry, blockLedgerBytes } from './block.js';
import { ticksIn, type Ticking } from './clock.js';
import type { Environment, LedgerMetadata, StoredLedger } from './environment.js';
import { coverage, ENTRY_ID_MAX, lastFragment, withTail } from './fragments.js';
import { LedgerError } from './ledgers.js';
import { lostLedgerError, QuorumWriter } from './quorum-writer.js';
import { RecordUpdate } from './record-update.js';

/** How long one step may take. */
export const RECOVERY_PATIENCE_MS = 30_000;
const RETRY_PAUSE_MS = 500;
const READ_BYTES_MAX = 1 << 20;

/** A write-back's ensemble changes stay here until the close, so that rivals go on reading the writer's ensemble. */
const unpublished: LedgerMetadata = {
  read(ledgerId, answer) {
    answer(new Error(`the write-back of ledger ${ledgerId} holds its own record`));
  },
  swap(_ledgerId, revision, next, answer) {
    answer({ value: next, revision });
  },
};

/** What a recovery is waiting for. A reply to an earlier step is ignored. */
interface Step {
  readonly goal: string;
  /** Why each bookie, or the read, has not helped. */
  readonly misses: Map<string, string>;
  /** To be run after a pause. */
  retries: (() => void)[];
  operation?: { cancel(): void; readonly lastError?: Error | undefined };
  ticks: number;
}

function newStep(goal: string): Step {
  return { goal, misses: new Map(), retries: [], ticks: 0 };
}

/** Fences a ledger, finds its end, writes its tail back to an ack quorum, and closes it. */
export class Recovery implements Ticking {
  #step = newStep('start');
  #writeBack: QuorumWriter | undefined;
  #lastBlock: Buffer | undefined;
  #isRereading = false;
  #isOver = false;

  /** `done` gets a closed record, which may be a rival's, or the reason why the ledger was left unclosed. */
  constructor(
    private readonly environment: Environment,
    private readonly ledgerId: number,
    private readonly done: (outcome: StoredLedger | LedgerError) => void,
  ) {}

  /** The last that it has written back. A rival may have closed the ledger before it. */
  get lastBlock(): Buffer | undefined {
    return this.#lastBlock;
  }

  start(): void {
    this.environment.clock.watch(this);
    this.#update(
      'mark its record',
      undefined,
      (record) => (record.state === 'open' ? { ...record, state: 'inRecovery' } : undefined),
      (marked) => {
        this.#fence(marked);
      },
    );
  }

  abort(error: LedgerError): void {
    this.#finish(error);
  }

  tick(): void {
    const step = this.#step;
    if (++step.ticks >= ticksIn(RECOVERY_PATIENCE_MS)) {
      const causes = [...step.misses].map(([who, why]) => `${who}: ${why}`);
      if (step.operation?.lastError) causes.push(step.operation.lastError.message);
      const message = `the recovery of ledger ${this.ledgerId} could not ${step.goal} in ${RECOVERY_PATIENCE_MS / 1000} s`;
      this.#finish(new LedgerError('unreadable', causes.length > 0 ? `${message} (${causes.join('; ')})` : message));
    } else if (step.ticks % ticksIn(RETRY_PAUSE_MS) === 0 && step.retries.length > 0) {
      this.#lookForRival();
      for (const retry of step.retries.splice(0)) retry();
    }
  }

  #fence(marked: StoredLedger): void {
    const fragment = lastFragment(marked.value);
    let lacking = coverage(fragment, marked.value.ackQuorum);
    let confirmedEnd = fragment.firstEntry;
    this.#askAll(`fence ${lacking} bookies`, fragment, ({ connection }, _bookie, isCurrent, missed) => {
      connection.fence(this.ledgerId, (reply) => {
        if (!isCurrent()) return;
        if (reply instanceof Error) {
          missed(reply.message);
          return;
        }
        confirmedEnd = Math.max(confirmedEnd, reply.lastAddConfirmed + 1);
        if (--lacking === 0) this.#readFrom(marked, confirmedEnd);
      });
    });
  }

  #readFrom(marked: StoredLedger, entry: number): void {
    const { ledgerId } = this;
    const fragment = lastFragment(marked.value);
    // The fence stops a bookie that has not had one yet from saying "absent" and then acking the writer.
    const request = { ledgerId, firstEntry: entry, lastEntry: ENTRY_ID_MAX, bytesMax: READ_BYTES_MAX, fence: true };
    let lacking = coverage(fragment, marked.value.ackQuorum);
    this.#askAll(`learn whether entry ${entry} exists`, fragment, (link, bookie, isCurrent, missed) => {
      link.connection.read(request, (reply) => {
        if (!isCurrent()) return;
        if (!(reply instanceof Error) && reply.outcome === 'absent') {
          // A later life has what could be salvaged, and cannot tell what else the earlier one had.
          if (link.bookie !== bookie) missed('in limbo, since its disk was damaged');
          else if (--lacking === 0) this.#measure(marked, entry - 1);
          return;
        }
        const blocks = reply instanceof Error ? [] : verifiedBlocks(reply, ledgerId, entry, ENTRY_ID_MAX);
        if (blocks[0] && blockFirstEntry(blocks[0]) === entry) this.#store(marked, entry, blocks);
        else missed(describeMiss(reply));
      });
    });
  }

  #store(marked: StoredLedger, firstEntry: number, blocks: readonly Buffer[]): void {
    this.#begin(`write entry ${firstEntry} back to ${marked.value.ackQuorum} bookies`);
    this.#lastBlock = blocks.at(-1);
    this.#writeBack ??= this.#openWriteBack(marked, firstEntry);
    for (const block of blocks) this.#writeBack.send(block, blockFirstEntry(block), blockLastEntry(block) + 1);
  }

  #openWriteBack(marked: StoredLedger, firstEntry: number): QuorumWriter {
    const value: LedgerRecord = { ...marked.value, state: 'open', fragments: [lastFragment(marked.value)] };
    return new QuorumWriter(
      { ...this.environment, metadata: unpublished },
      {
        ledgerId: this.ledgerId,
        stored: { value, revision: marked.revision },
        firstEntry,
        isRecovery: true,
        listener: {
          confirmed: (block): void => {
            if (block === this.#lastBlock) this.#readFrom(marked, blockLastEntry(block) + 1);
          },
          drained: () => undefined,
          failed: (cause): void => {
            this.#finish(new LedgerError('unreadable', `a recovery failed: ${cause.message}`, { cause }));
          },
        },
      },
    );
  }

  /** The ledger's size is in its last block, which may lie in an earlier fragment. */
  #measure(marked: StoredLedger, lastEntry: number): void {
    if (this.#lastBlock || lastEntry < 0) {
      this.#close(marked, lastEntry, this.#lastBlock);
      return;
    }
    const step = this.#begin('read its last block');
    const range = { firstEntry: lastEntry, lastEntry, bytesMax: 0 };
    const attempt = (): void => {
      const read = new BlockRead(this.environment, this.ledgerId, marked.value, range, (blocks) => {
        if (blocks instanceof LedgerError) {
          step.misses.set('the last attempt', blocks.message);
          step.retries.push(attempt);
        } else {
          this.#close(marked, lastEntry, blocks[0]);
        }
      });
      step.operation = read;
      read.start();
    };
    attempt();
  }

  #close(marked: StoredLedger, lastEntry: number, lastBlock: Buffer | undefined): void {
    const sizeBytes = lastBlock ? blockLedgerBytes(lastBlock) : 0;
    const tail = this.#writeBack?.record.value.fragments ?? [];
    this.#update(
      'close its record',
      marked,
      (record) =>
        record.state === 'closed' ? undefined : { ...withTail(record, tail), state: 'closed', lastEntry, sizeBytes },
      () => undefined,
    );
  }

  /** Ends the recovery if the record turns out closed or deleted. */
  #update(
    goal: string,
    known: StoredLedger | undefined,
    decide: (record: LedgerRecord) => LedgerRecord | undefined,
    goOn: (stored: StoredLedger) => void,
  ): void {
    const update = new RecordUpdate(this.environment, this.ledgerId, {
      decide,
      settled: (stored): void => {
        if (stored && stored.value.state !== 'closed') goOn(stored);
        else this.#adopt(stored);
      },
    });
    this.#begin(goal).operation = update;
    update.start(known);
  }

  /** Asks each bookie once, and again after a pause whenever it has `missed`. */
  #askAll(
    goal: string,
    { ensemble }: Fragment,
    ask: (link: BookieLink, bookie: string, isCurrent: () => boolean, missed: (why: string) => void) => void,
  ): void {
    const step = this.#begin(goal);
    const isCurrent = (): boolean => this.#step === step;
    for (const bookie of ensemble) {
      const missed = (why: string): void => {
        step.misses.set(bookie, why);
        step.retries.push(attempt);
      };
      const attempt = (): void => {
        const link = this.environment.bookies.source(bookie);
        if (link) ask(link, bookie, isCurrent, missed);
        else missed('not listed');
      };
      attempt();
    }
  }

  /** A recovery that is stuck may not be needed any more. */
  #lookForRival(): void {
    if (this.#isRereading) return;
    this.#isRereading = true;
    this.environment.metadata.read(this.ledgerId, (stored) => {
      this.#isRereading = false;
      if (!(stored instanceof Error) && (!stored || stored.value.state === 'closed')) this.#adopt(stored);
    });
  }

  #adopt(closed: StoredLedger | undefined): void {
    this.#finish(closed ?? lostLedgerError(this.ledgerId, undefined));
  }

  #begin(goal: string): Step {
    this.#step.operation?.cancel();
    return (this.#step = newStep(goal));
  }

  #finish(outcome: StoredLedger | LedgerError): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#begin('finish');
    this.#writeBack?.stop();
    this.environment.clock.unwatch(this);
    this.done(outcome);
  }
}
