import { createRequire } from 'node:module';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { crc32c } from '@node-rs/crc32';
import type * as Re2 from 're2js';
import { isJournal } from '../../../lib/jobs/names.js';
import type { TopicName } from '../../../lib/log/names.js';

const require = createRequire(import.meta.url);

export const PATTERN_LENGTH_MAX = 1024;
/** A match takes time in proportion to this, times the name's length. */
const INSTRUCTIONS_MAX = 2000;
const TURN_MS_MAX = 2;

/** A client's regular expression over topic names. It is matched in linear time, so no pattern can stall a broker. */
export class TopicPattern {
  #pausesAtMs = 0;

  private constructor(private readonly expression: Re2.RE2JS) {}

  /** Undefined for one that is too large, or that needs backtracking. */
  static compile(text: string): TopicPattern | undefined {
    if (text.length > PATTERN_LENGTH_MAX) return undefined;
    const [, head = '', tail = text] = /^(.*?)(?:non-)?persistent:\/\/(.*)$/s.exec(text) ?? [];
    // Large, and many brokers never see a pattern.
    const { RE2JS, RE2JSException } = require('re2js') as typeof Re2;
    try {
      const expression = RE2JS.compile(head + tail);
      return expression.programSize() > INSTRUCTIONS_MAX ? undefined : new TopicPattern(expression);
    } catch (error) {
      if (error instanceof RE2JSException) return undefined;
      throw error;
    }
  }

  /** Matches the whole of a full name but for its scheme and its partition, and lets other work run between names. */
  async matches({ base }: TopicName): Promise<boolean> {
    if (performance.now() > this.#pausesAtMs) {
      await nextTurn();
      this.#pausesAtMs = performance.now() + TURN_MS_MAX;
    }
    return !isJournal(base) && this.expression.testExact(`${base.namespace}/${base.local}`);
  }
}

/** Java's client computes the same, to tell whether its list is the broker's. */
export function hashOfTopics(topics: Iterable<string>): string {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(crc32c([...topics].sort().join()));
  return bytes.toString('hex');
}
