import { register, type ResolveHook } from 'node:module';
import { isMainThread } from 'node:worker_threads';

const TEST_FOLDER = new URL('..', import.meta.url).href;
const QUICK_ASSERT = new URL('quick-assert.ts', import.meta.url).href;

/** Gives every test quick-assert.ts in place of Node's own. */
export const resolve: ResolveHook = (specifier, context, next) => {
  const { parentURL = '' } = context;
  const isTest = parentURL.startsWith(TEST_FOLDER) && !parentURL.startsWith(QUICK_ASSERT);
  return next(isTest && specifier === 'node:assert/strict' ? QUICK_ASSERT : specifier, context);
};

// Node loads this file again on its hooks thread.
if (isMainThread) register(import.meta.url);
