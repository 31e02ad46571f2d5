/** Calls the application's listener outside the client's own stack, so that what it throws or does breaks nothing. */
export function tell<Args extends unknown[]>(listener: ((...args: Args) => void) | undefined, ...args: Args): void {
  if (listener !== undefined) process.nextTick(listener, ...args);
}
