import { join } from 'node:path';
import { runScenarios } from '../scenarios/runner.ts';

await runScenarios('e2e', join(import.meta.dirname, 'jobs'));
