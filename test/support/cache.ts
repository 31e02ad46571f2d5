import { homedir } from 'node:os';
import path from 'node:path';

/** Where tests keep what they download. It outlives `npm ci`, and is safe to remove. */
export const cacheFolder = path.join(process.env.XDG_CACHE_HOME ?? path.join(homedir(), '.cache'), 'geminga');
