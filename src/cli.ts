#!/usr/bin/env node
// Before anything is loaded: without listeners, SIGUSR1 opens Node's inspector and the others end the process.
for (const signal of ['SIGUSR1', 'SIGUSR2', 'SIGHUP']) process.on(signal, () => undefined);

const args = process.argv.slice(2);
const [command = '-'] = args;
const keepsRunning = command.startsWith('-') || command === 'node' || command === 'relay';
if (keepsRunning) (await import('./platform/heap.ts')).sizeHeap();

// One file, which `scripts/bundle.mjs` makes of `main.ts`, loads several times as fast as its modules.
const load = process.getBuiltinModule('node:module').createRequire(import.meta.url);
const { start }: typeof import('./main.ts') = load('./bundle/main.cjs');
process.exit(await start(args, keepsRunning));
