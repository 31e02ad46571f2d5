import { InvalidArgumentError } from 'commander';

export function positiveNumber(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text)))) throw new InvalidArgumentError('It must be above 0.');
  return Number(text);
}

/** A signal's default action would skip the exit listeners, which end child processes and remove folders. */
export function exitOnSignals(): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(130));
}
