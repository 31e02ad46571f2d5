// Builds for `npm pack` and `npm install`, which is also how npm makes a package of a git URL. It must need no package itself.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, lstatSync, mkdirSync, realpathSync, rmSync, unlinkSync } from 'node:fs';
import path from 'node:path';

const { npm_command: command = '', npm_config_ignore_scripts: ignoresScripts } = process.env;

/**
 * For a global install of a git URL, npm's own install in its temporary clone is global too. That turns the package's
 * destination into a link to the clone, which npm then deletes: it reports success, and has installed nothing.
 */
function undoLinkToClone() {
  const { npm_config_cache: cache, npm_config_global_prefix: prefix } = process.env;
  if (!cache || !prefix) return;
  const destination = path.join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules/geminga');
  if (!lstatSync(destination, { throwIfNoEntry: false })?.isSymbolicLink() || !existsSync(destination)) return;
  const here = realpathSync('.');
  if (realpathSync(destination) !== here || !here.startsWith(realpathSync(cache) + path.sep)) return;
  unlinkSync(destination);
  mkdirSync(destination);
}

function build() {
  // These describe the package's destination, and not this folder.
  const env = {
    ...process.env,
    npm_config_global: 'false',
    npm_config_location: 'project',
    npm_config_dry_run: 'false',
  };
  // Checking the types would take most of the time, and change nothing in the package.
  const steps =
    'node scripts/install.js && npm run --silent generate && tsc --noCheck && node scripts/bundle-console.js && node scripts/bundle-commands.js';
  // Standard output is kept for the tarball's name.
  const { status } = spawnSync(steps, { shell: true, env, stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
  chmodSync('dist/cli/main.js', 0o755);
}

// Whoever runs `npm ci` builds next, and `npx geminga` must leave a running build alone. npm 10 packs with this script
// even when it is told to ignore scripts.
if (!['ci', 'exec'].includes(command) && ignoresScripts !== 'true') {
  // The compiler leaves behind what it made of sources that are gone.
  if (['pack', 'publish'].includes(command)) {
    for (const folder of ['dist', 'proto/generated']) rmSync(folder, { recursive: true, force: true });
  }
  undoLinkToClone();
  build();
}
