import { destination, pino, stdTimeFunctions, type Logger } from 'pino';

const UNWRITTEN_BYTES_MAX = 1 << 20;

/** JSON lines, written at once, so that the last one survives a crash. */
export function createLogger(level: string, file?: string): Logger {
  const stream = destination({ dest: file ?? 1, sync: true, mkdir: true, maxLength: UNWRITTEN_BYTES_MAX });
  // A log that cannot be written is no reason to stop serving.
  stream.on('error', () => undefined);
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: { pid: process.pid }, timestamp: stdTimeFunctions.isoTime, formatters }, stream);
}
