import { pino } from 'pino';
import { startStandalone as start, type Standalone } from '../../cli/standalone/standalone.js';
import { temporaryFolder } from './folders.js';

/** Whole regions in this process, on free ports. GEMINGA_LOG_LEVEL shows their logs. */
export function startStandalone(options: { regions?: string[]; dir?: string } = {}): Promise<Standalone> {
  return start({
    dir: options.dir ?? temporaryFolder(),
    regions: options.regions,
    port: 0,
    adminPort: 0,
    logger: pino({ level: process.env.GEMINGA_LOG_LEVEL ?? 'silent' }),
    crash(cause) {
      // Out of reach of the service's own handlers, so that mocha fails the running test.
      process.nextTick(() => {
        throw cause;
      });
    },
  });
}
