import { EventEmitter } from 'node:events';
import { crc32c } from '@node-rs/crc32';
import type { Logger } from 'pino';
import type { Facts } from '../checkers/facts.js';
import type { Happening } from '../happenings.js';
import { Kernel } from './kernel.js';
import { Network } from './network.js';
import { Random } from './random.js';
import { Tcp } from './tcp.js';

export interface Failure {
  /** The check that failed. */
  readonly check: string;
  readonly message: string;
}

/** What all the parts of one run share. */
export class World {
  readonly kernel = new Kernel((error) => {
    this.failWith(error);
  });
  readonly random: Random;
  readonly network: Network;
  readonly tcp: Tcp;
  /** What the checkers listen to. */
  readonly facts = new EventEmitter<Facts>();
  readonly counts = new Map<Happening, number>();
  failure: Failure | undefined;
  #digest = 0;

  constructor(
    seed: number,
    private readonly print?: (line: string) => void,
  ) {
    this.random = new Random(seed);
    this.network = new Network(this.kernel, this.random);
    this.tcp = new Tcp(this.network);
  }

  /** Of every line of the trace, and of the step at which it was written. */
  get digest(): string {
    return this.#digest.toString(16).padStart(8, '0');
  }

  trace(text: string): void {
    const { nowMs, steps, current } = this.kernel;
    this.#digest = crc32c(text, (this.#digest + nowMs + steps) >>> 0);
    this.print?.(`${(nowMs / 1000).toFixed(3).padStart(8)} ${current.host.padEnd(16)} ${text}`);
  }

  count(happening: Happening): void {
    this.counts.set(happening, (this.counts.get(happening) ?? 0) + 1);
  }

  /** Ends the run. It does not throw, since the code under test might catch that. */
  fail(check: string, message: string): void {
    if (this.failure) return;
    this.failure = { check, message };
    this.trace(`FAILED ${check}: ${message}`);
    this.kernel.stop();
  }

  readonly failWith = (error: unknown): void => {
    if (error instanceof Error) this.print?.(error.stack ?? '');
    this.fail('crash', `${this.kernel.current.host} threw ${String(error)}`);
  };

  /** Writes to the trace. */
  logger(bindings: object = {}): Logger {
    const at = (level: string) => (fields: object | string, message?: string) => {
      const [details, text = ''] = typeof fields === 'string' ? [{}, fields] : [fields, message];
      if (text.startsWith('replacing damaged blocks')) this.count('damaged blocks replaced');
      if (this.kernel.current.isAlive) this.trace(`${level}: ${text} ${JSON.stringify({ ...bindings, ...details })}`);
    };
    const levels = ['debug', 'info', 'warn', 'error', 'fatal'].map((level) => [level, at(level)]);
    const child = (more: object) => this.logger({ ...bindings, ...more });
    return { ...Object.fromEntries(levels), child } as Logger;
  }
}
