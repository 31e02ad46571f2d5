#!/usr/bin/env node
import { BUNDLED_COMMANDS } from './bundled.js';

const [, , command = ''] = process.argv;
await import(BUNDLED_COMMANDS.includes(command) ? `../bundles/${command}/main.js` : './entries/all.js');
