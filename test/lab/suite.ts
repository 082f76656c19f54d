import { afterAll, afterEach, beforeAll, beforeEach, describe, it } from 'vitest';
import { missingOf, type Need } from './programs.ts';
import { openScope } from './resources.ts';

/**
 * `describe` for a suite that needs programs or namespaces. Without them it is skipped and says so,
 * or fails if TRUENAME_REQUIRE_LAB is 1. What a test starts ends with that test, and what `beforeAll`
 * starts ends with the suite, so the tests must not be concurrent.
 */
export function describeWith(needs: readonly Need[], title: string, body: () => void): void {
  const missing = missingOf(needs);
  describe(title, () => {
    if (missing.length === 0) {
      releaseAround(beforeAll, afterAll);
      releaseAround(beforeEach, afterEach);
      body();
      return;
    }
    const reason = `needs ${missing.join(', ')}`;
    if (process.env.TRUENAME_REQUIRE_LAB === '1') {
      it(reason, () => {
        throw new Error(`"${title}" ${reason}, and TRUENAME_REQUIRE_LAB forbids skipping it`);
      });
    } else {
      process.stderr.write(`Skipped "${title}": it ${reason}.\n`);
      it.skip(reason);
    }
  });
}

function releaseAround(before: (hook: () => void) => void, after: (hook: () => unknown) => void): void {
  let close: (() => Promise<void>) | undefined;
  before(() => {
    close = openScope();
  });
  after(() => close?.());
}
