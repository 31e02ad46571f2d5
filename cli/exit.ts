import { messageOf } from '../lib/runtime/errors.js';

export function oneLine(text: string): string {
  return text.trim().replace(/\s*[\r\n]\s*/g, ' ');
}

export function exitWithError(error: unknown): never {
  process.stderr.write(`error: ${oneLine(messageOf(error))}\n`);
  process.exit(1);
}
