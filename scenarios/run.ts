import { runScenarios } from './runner.ts';

await runScenarios('scenarios', import.meta.dirname);
