// Joins the program into the one file that dist/cli.js loads. The library uses tsc's output.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));

await build({
  entryPoints: ['src/main.ts'],
  // As deep as src/base, for the paths that lead from there to the package's root.
  outfile: 'dist/bundle/main.cjs',
  bundle: true,
  // Every server decodes text, and loaded by itself that library takes 2 MiB more.
  external: Object.keys(manifest.dependencies).filter((name) => name !== '@exodus/bytes'),
  platform: 'node',
  target: 'node20',
  // In an ES module every import of a built-in module would be hoisted, and loaded whether it is used or not.
  format: 'cjs',
  supported: { 'dynamic-import': false },
  // V8 keeps the source, at two bytes a character if a comment or pattern has one beyond ASCII. Names stay, for stack traces.
  minifyWhitespace: true,
  lineLimit: 120,
  define: { 'import.meta.url': 'bundleUrl' },
  banner: { js: '"use strict";\nconst bundleUrl = require("node:url").pathToFileURL(__filename).href;' },
  logLevel: 'warning',
});
