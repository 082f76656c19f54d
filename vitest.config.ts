import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['{src,test,bench}/**/*.test.ts'],
    globalSetup: ['test/lab/global-setup.ts'],
    // Tests check order and outcome, never speed, so the deadlines only catch hangs.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // Most suites wait on sockets and child processes, so there are more workers than cores.
    maxWorkers: 4,
    expect: { poll: { timeout: 30_000, interval: 25 } },
  },
});
