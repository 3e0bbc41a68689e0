// Replaces the compiled entry point with a bundle of it. Loading modules one by one is most of what a command costs:
// about a millisecond each, and more for Node's own. Child processes and the tests use the modules as tsc wrote them.
import { chmod, readFile, writeFile } from 'node:fs/promises';
import { relative } from 'node:path';
import { build } from 'esbuild';

const OUT = 'dist/cli';
/** Many small files on the path of every command, or ES modules, which a CommonJS bundle cannot require. */
const INLINED = /^(zod|commander|pretty-ms|parse-ms|pretty-bytes)$/;

await build({
  entryPoints: [`${OUT}/main.js`],
  outfile: `${OUT}/bundle.cjs`,
  bundle: true,
  // In this format a package is loaded only when the module that needs it is.
  format: 'cjs',
  platform: 'node',
  target: 'node20',
  minifyWhitespace: true,
  minifySyntax: true,
  logLevel: 'warning',
  plugins: [
    {
      name: 'hermes-upkeep',
      setup({ onResolve, onLoad }) {
        onResolve({ filter: /^[@\w]/ }, ({ path, kind }) => ({
          external: kind !== 'entry-point' && !INLINED.test(path),
        }));
        // A module finds its children and its files from its own place, not from the bundle's.
        onLoad({ filter: /\/dist\/.*\.js$/ }, async ({ path }) => {
          const ownUrl = `require('node:url').pathToFileURL(__dirname + ${JSON.stringify(`/${relative(OUT, path)}`)}).href`;
          return { contents: (await readFile(path, 'utf8')).replaceAll('import.meta.url', ownUrl) };
        });
      },
    },
  ],
});

const entry = `#!/usr/bin/env node
import { createRequire } from 'node:module';
createRequire(import.meta.url)('./bundle.cjs');
`;
await writeFile(`${OUT}/main.js`, entry);
await chmod(`${OUT}/main.js`, 0o755);
