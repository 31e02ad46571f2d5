import type { Logger } from 'pino';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import type { RunningService } from '../../lib/runtime/service.js';
import { exitWithError } from '../exit.js';
import { releaseClosedStreams } from './closed-streams.js';
import { steadyHeapHeadroom, USUAL_HEADROOM_BYTES } from './heap-headroom.js';

/** Nothing acknowledged depends on a graceful stop, so it may be cut short. */
export const STOP_TIMEOUT_MS = 10_000;
export const READY_MESSAGE = 'ready';

function isMendable(error: unknown): boolean {
  return error instanceof SetupError || (error instanceof Error && 'syscall' in error);
}

/** Resolves at SIGTERM or SIGINT. A repeat changes nothing: under npm, one Ctrl-C arrives twice. */
export function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    const onSignal = (): void => {
      resolve();
    };
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  });
}

export type Stoppable = Pick<RunningService, 'stop' | 'drainMsMax'>;

/** Owns the process: starts something, and exits once it has stopped on SIGTERM or SIGINT, or has crashed. */
export async function runUntilSignalled(
  logger: Logger,
  start: (crash: (cause: unknown) => never) => Promise<Stoppable>,
  headroomBytes = USUAL_HEADROOM_BYTES,
): Promise<never> {
  const crash = (cause: unknown): never => {
    logger.fatal({ err: cause }, messageOf(cause));
    return exitWithError(cause);
  };
  process.on('uncaughtException', crash);
  releaseClosedStreams();

  const signalled = stopSignal();

  // What an operator can mend needs no stack.
  const starting = start(crash).catch((error: unknown) => (isMendable(error) ? exitWithError(error) : crash(error)));
  const running = await Promise.race([starting, signalled]);
  // Not before: once a V8 flag has changed, Node compiles its own modules anew, in each thread that it starts too.
  steadyHeapHeadroom(headroomBytes);
  await signalled;
  const timeoutMs = STOP_TIMEOUT_MS + (running?.drainMsMax?.() ?? 0);
  setTimeout(() => crash(new SetupError(`gave up stopping after ${timeoutMs / 1000} s`)), timeoutMs);
  logger.info('stopping');
  await running?.stop().catch(crash);
  logger.info('stopped');
  process.exit(0);
}
