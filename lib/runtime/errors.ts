/** A failure that an operator can mend. Its message is one line that names the cause, and needs no stack. */
export class SetupError extends Error {
  override readonly name = 'SetupError';
}

export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

export function messageOf(thrown: unknown): string {
  return toError(thrown).message;
}
