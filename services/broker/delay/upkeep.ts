import { records } from '../../../proto/records.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import type { DelayIndex } from './delay-index.js';
import { chooseMerge } from './merge-choice.js';
import { RowMerge } from './row-merge.js';
import { RunWriter, type RunContents } from './run-writer.js';
import { Run } from './run.js';
import type { Marks } from './table.js';

const CATCH_UP_BYTES = 1 << 20;
/** One transaction takes them. */
const DELETIONS_AT_ONCE = 32;

/** What was being written is no longer wanted. */
class Overtaken extends Error {}

/** Takes steps, one at a time, for as long as there are any. After a failure it rests until it is told to retry. */
class Chore {
  running: Promise<void> | undefined;
  isResting = true;

  constructor(
    private readonly nextStep: () => Promise<void> | undefined,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  start(): void {
    if (this.running || this.isResting) return;
    this.running = this.nextStep()
      ?.catch((error: unknown) => {
        if (error instanceof Overtaken) return;
        this.isResting = true;
        this.onFailure(error);
      })
      .then(() => {
        this.running = undefined;
        this.start();
      });
  }
}

/** Keeps an index small and up to date. The table and the runs have a chore each, so a long merge holds up no new row. */
export class Upkeep {
  readonly #tableChore: Chore;
  readonly #runChore: Chore;
  #isClosing = false;
  #isStopped = false;

  constructor(private readonly index: DelayIndex) {
    const warn = (error: unknown): void => {
      if (!this.#isStopped) index.host.logger.warn(`cannot keep up the index of delayed messages: ${messageOf(error)}`);
    };
    this.#tableChore = new Chore(this.#nextTableStep.bind(this), warn);
    this.#runChore = new Chore(this.#nextRunStep.bind(this), warn);
  }

  get isBusy(): boolean {
    return (this.#tableChore.running ?? this.#runChore.running) !== undefined;
  }

  /** Before there are followers, so that what is due already comes in the order of the log. */
  async load(): Promise<void> {
    this.#dropRuns();
    while (this.index.discarded.length > 0) await this.#deleteDiscarded();
    this.sweep();
  }

  /** Lets the chores run when there is cause. */
  resume(): void {
    this.#runChore.isResting = this.#tableChore.isResting = this.#isClosing;
  }

  sweep(): void {
    this.index.table.rows.trim();
    this.resume();
    this.#tableChore.start();
    this.#runChore.start();
  }

  /** After the log has grown, or the index has been cut back. */
  onChange(): void {
    if (this.#isFlushDue || this.index.isBehind) this.#tableChore.start();
  }

  /** Leaves the next owner nothing to read from the log. */
  async close(): Promise<void> {
    this.#isClosing = this.#runChore.isResting = this.#tableChore.isResting = true;
    await this.#tableChore.running;
    if (this.#isStopped) return;
    this.#pruneTable();
    // Failing that, the next owner reads it.
    if (!this.index.table.isSmall) await this.#flush().catch(() => undefined);
  }

  stop(): void {
    this.#isStopped = this.#isClosing = this.#runChore.isResting = this.#tableChore.isResting = true;
  }

  get #isFlushDue(): boolean {
    const { table, unsavedLogBytes, budget } = this.index;
    return table.isLarge || table.isFull || (!table.isSmall && unsavedLogBytes >= budget.limits.unsavedLogBytesMax);
  }

  #nextTableStep(): Promise<void> | undefined {
    const { budget, isBehind } = this.index;
    this.#pruneTable();
    if (this.#isFlushDue) return budget.limitTableJobs(() => this.#flush());
    return isBehind ? budget.limitTableJobs(() => this.#catchUp()) : undefined;
  }

  #nextRunStep(): Promise<void> | undefined {
    const { index } = this;
    this.#dropRuns();
    if (index.discarded.length > 0) return this.#deleteDiscarded();
    const { runs, budget } = index;
    const summaries = runs.map(({ summary }) => summary);
    const places = chooseMerge(summaries, budget.limits.tableRowsMax, index.passedMs);
    return places && budget.limitMerges(() => this.#merge(runs.slice(...places)));
  }

  #pruneTable(): void {
    const { index } = this;
    const { table, passedMs, host } = index;
    if (table.firstMs > passedMs && host.reader.heldFrom(table.firstOffset) === table.firstOffset) return;
    index.raiseFloors(index.tableFirstOffset, index.endOffset, passedMs);
    table.keep((timeMs, offset) => timeMs > passedMs && host.reader.heldFrom(offset) === offset);
  }

  #dropRuns(): void {
    const { index } = this;
    const { passedMs, host } = index;
    for (const run of index.runs) {
      const { firstOffset, endOffset, lastMs } = run.summary;
      if (lastMs <= passedMs) index.raiseFloors(firstOffset, endOffset, lastMs);
      else if (host.reader.heldFrom(firstOffset) < endOffset) continue;
      index.runs = index.runs.filter((other) => other !== run);
      index.discarded.push(run.annex);
    }
    index.levelGaps();
  }

  /** The checkpoint goes first, or a new owner would take them for lost. */
  async #deleteDiscarded(): Promise<void> {
    const { index } = this;
    const annexes = index.discarded.slice(0, DELETIONS_AT_ONCE);
    await index.host.saveCheckpoint();
    await index.host.annexes.remove(annexes);
    index.discarded = index.discarded.filter((annex) => !annexes.includes(annex));
  }

  async #catchUp(): Promise<void> {
    const { index } = this;
    const { reader, stored } = index.host;
    this.#check(index.cuts);
    index.endOffset = reader.heldFrom(index.endOffset);
    if (!index.isBehind) return;
    const blocks = await stored.read({ kind: 'offset', value: index.endOffset }, CATCH_UP_BYTES, 'delays');
    this.#check(index.cuts);
    for (const block of blocks) index.add(block, true);
  }

  async #flush(): Promise<void> {
    const { index } = this;
    const { table, tableFirstOffset: firstOffset, endOffset, floors, cuts } = index;
    if (table.rows.count === 0) return;
    const { marks } = table;
    const rows = await RowMerge.open([table.rows.sortedPages(index.budget.limits.rowsAPage)]);
    const run = await this.#write({ firstOffset, endOffset, floors, rows, marks, isKept: () => true }, [], cuts);
    this.#adopt(run, [], cuts);
    table.rows.retain((row) => table.rows.offsetAt(row) >= endOffset);
    index.restartTable(endOffset, table.rows);
    await index.host.saveCheckpoint();
    this.#runChore.start();
  }

  async #merge(parts: readonly Run[]): Promise<void> {
    const { index } = this;
    const { passedMs, cuts, host } = index;
    if (!parts.every((part) => index.runs.includes(part))) return;
    this.#check(cuts);
    const firstOffset = Math.min(...parts.map(({ summary }) => summary.firstOffset));
    const endOffset = Math.max(...parts.map(({ summary }) => summary.endOffset));
    const floors = index.floors.raised(firstOffset, endOffset, passedMs);
    const marks: Marks = new Map();
    for (const part of parts) await part.addMarksTo(marks);
    const rows = await RowMerge.open(parts.map((part) => part.pages()));
    const isKept = (timeMs: number, offset: number): boolean =>
      timeMs > floors.at(offset) && host.reader.heldFrom(offset) === offset;
    const run = await this.#write({ firstOffset, endOffset, floors, rows, marks, isKept }, parts, cuts, () => {
      // A follower that has begun meanwhile may be counting on rows that were left out.
      const dropsRows = parts.some(({ summary }) => summary.firstMs <= passedMs);
      if (dropsRows && index.passedMs < passedMs) throw new Overtaken();
      index.raiseFloors(firstOffset, endOffset, passedMs);
    });
    this.#adopt(run, parts, cuts);
  }

  async #write(contents: RunContents, parts: readonly Run[], cuts: number, beforeInstall?: () => void): Promise<Run> {
    const { index } = this;
    const { host, budget } = index;
    const options = { placement: host.log.segments.placement, replaces: parts.map(({ annex }) => annex) };
    this.#check(cuts);
    const annex = await host.annexes
      .write('delays', options, async (writer) => {
        const summary = await new RunWriter(writer, budget.limits.rowsAPage).write(contents);
        this.#check(cuts);
        beforeInstall?.();
        for (const part of parts) part.isBeingReplaced = true;
        return records.DelayRunSummary.serialize(summary);
      })
      .finally(() => {
        for (const part of parts) part.isBeingReplaced = false;
      });
    return new Run(index, annex, records.DelayRunSummary.deserialize(annex.summary));
  }

  /** Puts a run that has been installed in the place of its parts, unless some of what it covers has been cut since. */
  #adopt(run: Run, parts: readonly Run[], cuts: number): void {
    const { index } = this;
    const isWanted = parts.length > 0 ? parts.every((part) => index.runs.includes(part)) : cuts === index.cuts;
    if (!isWanted) {
      index.discarded.push(run.annex);
      throw new Overtaken();
    }
    const others = index.runs.filter((other) => !parts.includes(other));
    index.runs = [...others, run].sort((one, other) => one.summary.firstOffset - other.summary.firstOffset);
  }

  #check(cuts: number): void {
    if (this.#isStopped || cuts !== this.index.cuts) throw new Overtaken();
  }
}
