import type { Rows } from './rows.js';

/** Sorted rows, a page at a time. */
export type Pages = AsyncIterator<Rows, void> | Iterator<Rows, void>;

interface Head {
  readonly pages: Pages;
  rows: Rows;
  index: number;
}

async function nextRows(pages: Pages): Promise<Rows | undefined> {
  for (;;) {
    const next = await pages.next();
    if (next.done) return undefined;
    if (next.value.count > 0) return next.value;
  }
}

/** Goes through the rows of several sorted sources as if they were one. */
export class RowMerge {
  private constructor(private readonly heads: Head[]) {}

  static async open(sources: readonly Pages[]): Promise<RowMerge> {
    const heads = await Promise.all(
      sources.map(async (pages) => {
        const rows = await nextRows(pages);
        return rows ? [{ pages, rows, index: 0 }] : [];
      }),
    );
    return new RowMerge(heads.flat());
  }

  get isAtEnd(): boolean {
    return this.heads.length === 0;
  }

  /** Stops at the end, or before a row that `take` refuses. */
  async advance(take: (rows: Rows, index: number) => boolean): Promise<void> {
    const { heads } = this;
    for (let least; (least = heads[0]);) {
      for (let at = 1, head; (head = heads[at]); at++) {
        if (head.rows.isBefore(head.index, least.rows.timeAt(least.index), least.rows.offsetAt(least.index)))
          least = head;
      }
      if (!take(least.rows, least.index)) return;
      if (++least.index < least.rows.count) continue;
      const rows = await nextRows(least.pages);
      if (rows) Object.assign(least, { rows, index: 0 });
      else heads.splice(heads.indexOf(least), 1);
    }
  }
}
