#!/usr/bin/env node
import { BUNDLED_COMMANDS } from './bundled.js';

const [, , command = ''] = process.argv;
if (BUNDLED_COMMANDS.includes(command)) {
  (await import('./service/engine-flags.js')).beginLoading();
  await import(`../bundles/${command}/main.js`);
} else {
  await import('./entries/all.js');
}
