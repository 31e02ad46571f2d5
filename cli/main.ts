#!/usr/bin/env node

/** Each runs from a bundle, which the build makes of its file in `entries/`. */
const BUNDLED_COMMANDS = ['broker', 'bookie', 'replicator', 'offloader', 'worker', 'standalone', 'local'];

const [, , command = ''] = process.argv;
if (BUNDLED_COMMANDS.includes(command)) {
  (await import('./service/young-generation.js')).holdYoungGeneration();
  await import(`../bundles/${command}/main.js`);
} else {
  await import('./entries/all.js');
}
