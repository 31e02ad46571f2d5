// Joins what the compiler has made of each long-running command, and its libraries, into a few files. Finding, reading
// and linking a thousand modules would be half of a start.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const COMMANDS = readdirSync('cli/entries')
  .map((name) => path.parse(name).name)
  .filter((name) => name !== 'all');

/** These have native code or files beside their own, or are seldom loaded. */
const EXTERNAL = [
  '@grpc/proto-loader',
  '@jitl/*',
  '@node-rs/crc32',
  '@peculiar/*',
  'classic-level',
  'quickjs-emscripten-core',
  'reflect-metadata',
  'undici',
];

/** @type {import('esbuild').Plugin} */
const etcdProtos = {
  name: 'etcd-protos',
  setup(bundler) {
    bundler.onResolve({ filter: /^@grpc\/proto-loader$/ }, ({ importer }) =>
      path.basename(importer) === 'connection-pool.js'
        ? { path: path.resolve('dist/proto/definitions.js') }
        : undefined,
    );
    bundler.onLoad({ filter: /etcd3.lib.connection-pool\.js$/ }, ({ path: file }) => ({
      contents: readFileSync(file, 'utf8').replace('__dirname', "require('path').dirname(require.resolve('etcd3'))"),
    }));
  },
};

/**
 * esbuild keeps all of `z`, with its messages in every language, unless it is imported as a namespace.
 * @type {import('esbuild').Plugin}
 */
const usedPartsOfZod = {
  name: 'used-parts-of-zod',
  setup(bundler) {
    bundler.onLoad({ filter: /dist.(cli|gateway|lib|services|worker)\b.*\.js$/ }, ({ path: file }) => ({
      contents: readFileSync(file, 'utf8').replace("import { z } from 'zod'", "import * as z from 'zod'"),
    }));
  },
};

/** @param {string} command */
async function bundle(command) {
  const outdir = `dist/bundles/${command}`;
  const { metafile } = await build({
    entryPoints: { main: `dist/cli/entries/${command}.js` },
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    // The AWS SDK imports parts of itself on demand, which must be ES modules: see below.
    mainFields: ['module', 'main'],
    external: EXTERNAL,
    plugins: [etcdProtos, usedPartsOfZod],
    banner: { js: "import{createRequire as requireAt}from'node:module';const require=requireAt(import.meta.url);" },
    // V8 keeps the source in memory. Names stay, for stack traces, and the licences are in node_modules.
    minifyWhitespace: true,
    lineLimit: 120,
    legalComments: 'none',
    sourcemap: true,
    sourcesContent: false,
    metafile: true,
    logLevel: 'warning',
    logOverride: { 'require-resolve-not-external': 'silent' },
  });
  for (const { entryPoint } of Object.values(metafile.outputs)) {
    if (entryPoint && metafile.inputs[entryPoint]?.format === 'cjs') {
      throw new Error(`import() of ${entryPoint} would give no named exports in a bundle, since it is CommonJS`);
    }
  }
  // Not emptied first, since a running process may yet load a file that stays the same.
  for (const name of readdirSync(outdir)) {
    if (!(`${outdir}/${name}` in metafile.outputs)) rmSync(path.join(outdir, name));
  }
}

await Promise.all(COMMANDS.map(bundle));
