import { expect, it } from 'vitest';
import { checkCorefile } from '../../test/support/test-server.ts';

it('starts without the plugins that only observe, and refuses the one that firewalls rest on', async () => {
  expect(await checkCorefile('. {\nkubeapi\nk8s_event {\nlevel info\n}\nwhoami\n}')).toEqual({
    errors: [],
    warnings: [expect.stringContaining('kubeapi'), expect.stringContaining('not into Events')],
  });
  expect((await checkCorefile('. {\nocp_dnsnameresolver\nwhoami\n}')).errors).toEqual([
    expect.stringContaining('egress firewalls'),
  ]);
});

it('warns of each misplaced brace that takes the effect from a line', async () => {
  const { errors, warnings } = await checkCorefile(
    '. {\nhosts /dev/null { fallthrough }\nacl\n{\nblock\n}\n}',
  );
  expect(errors).toEqual([]);
  expect(warnings.join('\n')).toMatch(/Corefile:2: hosts: .*"}" is read as the only zone of "fallthrough"/);
  expect(warnings.join('\n')).toMatch(/Corefile:5: acl: .*no options of "acl"/);
});
