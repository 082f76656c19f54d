#!/usr/bin/env node
import { tuneHeap } from './base/heap.ts';

// Before anything slow is loaded: without listeners, SIGUSR1 opens Node's inspector and SIGHUP ends the process.
process.on('SIGUSR1', () => undefined);
process.on('SIGHUP', () => undefined);

const [command = '-'] = process.argv.slice(2);
const keepsRunning = command.startsWith('-') || command === 'node' || command === 'relay';
if (keepsRunning) tuneHeap();

const { main } = await import('./commands/index.ts');
process.exit(await main(process.argv.slice(2)));
