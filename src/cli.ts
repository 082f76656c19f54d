#!/usr/bin/env node
import { tuneHeap } from './base/heap.ts';

// Before anything slow is loaded: without listeners, SIGUSR1 opens Node's inspector and SIGHUP ends the process.
process.on('SIGUSR1', () => undefined);
process.on('SIGHUP', () => undefined);
tuneHeap();

const { main } = await import('./commands/index.ts');
process.exit(await main(process.argv.slice(2)));
