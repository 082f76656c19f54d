import { describe, expect, it } from 'vitest';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { scripted } from '../../../test/support/scripted-plugin.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { failure } from '../../chain/reply.ts';

const plugins = scripted(({ name }, trail) => {
  trail.dependOnConfiguration();
  return failure('scripted', 2, 0, name === 'other.' ? 'refused' : 'i/o timeout');
});

describe('errors', () => {
  it.each([
    ['', ["[ERROR] plugin/errors: 3 errors like 'time.*' occurred in last 5m0s"]],
    [
      'warning show_first',
      [
        '[WARNING] plugin/errors: 2 a. A: i/o timeout',
        "[WARNING] plugin/errors: 3 errors like 'time.*' occurred in last 5m0s",
      ],
    ],
  ])('consolidates what matches (%s) and logs the rest', async (extra, expected) => {
    const clock = new ManualClock();
    const server = await startServer(`. {\nerrors {\nconsolidate 5m time.* ${extra}\n}\nscripted\n}`, {
      plugins,
      clock,
    });
    for (const name of ['other', 'a', 'b', 'a']) await server.ask(name);
    await clock.advance(600_000);
    expect(server.runtime.logLines).toEqual(['[ERROR] plugin/errors: 2 other. A: refused', ...expected]);
  });

  it.each(['errors stderr', 'errors {\nconsolidate 1s (\n}', 'errors {\nconsolidate 1s x loud\n}'])(
    'refuses %j',
    async (line) => {
      expect((await checkCorefile(`. {\n${line}\n}`)).errors).toEqual([
        expect.stringMatching(/^Corefile:\d: errors: /),
      ]);
    },
  );

  it('logs the same with the table on and off', async () => {
    expect(
      await expectSameWithTableOnAndOff('. {\nerrors\nscripted\n}', { names: ['a'], plugins, steps: 20 }),
    ).toBe(0);
  });
});
