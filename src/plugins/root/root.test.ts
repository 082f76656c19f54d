import { expect, it } from 'vitest';
import { dataOf } from '../../../test/support/dns-client.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

const COREFILE = '. {\nhosts names\nroot data\n}';
const files = { 'data/names': '192.0.2.1 web.example.org', names: '192.0.2.2 web.example.org' };

it('is the base of relative paths, wherever it stands in the block', async () => {
  const server = await startServer(COREFILE, { files });
  expect(dataOf((await server.ask('web.example.org')).answer)).toEqual(['192.0.2.1']);
});

it('warns of a missing directory, and of a file', async () => {
  expect(await checkCorefile('. {\nroot absent\nwhoami\n}')).toEqual({
    errors: [],
    warnings: [expect.stringContaining('absent does not exist')],
  });
  expect((await checkCorefile('. {\nroot names\n}', { files })).warnings).toEqual([
    expect.stringContaining('names is not a directory'),
  ]);
});

it('answers the same with the answer table on and off', async () => {
  expect(await expectSameWithTableOnAndOff(COREFILE, { names: ['web.example.org'], files })).toBeGreaterThan(
    0,
  );
});
