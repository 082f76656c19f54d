import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Child } from '../lab/child.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { lookUp } from '../lab/lookups.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { range } from '../lab/waiting.ts';

const SMALL_HEAP = TRUENAME.toSpliced(1, 0, '--max-old-space-size=48', '--max-semi-space-size=1');
const NAME = 'web.shop.svc.cluster.local';

const lines = (count, line) => range(count).map(line).join('');
const zone = (serial) => `$TTL 60\n@ SOA ns hostmaster ${serial} 1 1 1 1\n${NAME}. A 10.96.0.1\n`;
const hosts = `10.96.0.1 ${NAME}\n`;
const manifest = (name) =>
  `---\nkind: Service\nmetadata:\n  name: ${name}\n  namespace: shop\nspec:\n  clusterIP: 10.96.0.1\n`;

test.for([
  [
    'file DIR/data.yaml cluster.local {\n reload 100ms\n }',
    zone(1),
    () => zone(2) + lines(8, (index) => `$GENERATE 1-60000 host-${index}-$ A 10.0.0.1\n`),
  ],
  ['hosts DIR/data.yaml {\n reload 100ms\n }', hosts, () => lines(490_000, (index) => `::1 host-${index}\n`)],
  [
    'kubernetes cluster.local {\n manifests DIR\n }',
    manifest('web'),
    () => lines(20_000, (index) => manifest(`s${index}`)),
  ],
])(
  'an edit that the heap cannot hold is refused, and the server goes on: %j',
  async ([directive, small, large]) => {
    const directory = scratchDirectory({ 'data.yaml': small });
    const corefile = `. {\n bind 127.0.0.1\n ${directive.replace('DIR', directory)}\n}\n`;
    const server = await DnsServer.start(corefile, { command: SMALL_HEAP });
    expect(await lookUp(server, NAME)).toBe('10.96.0.1');
    writeFileSync(join(directory, 'next'), large());
    renameSync(join(directory, 'next'), join(directory, 'data.yaml'));
    await server.process.waitFor('the refusal', () =>
      /data\.yaml.*not enough memory/.test(server.process.output),
    );
    expect(await lookUp(server, NAME)).toBe('10.96.0.1');
  },
);

test('a hosts file that the heap cannot hold fails the Corefile, so that a reload loses no entry', async () => {
  const cwd = scratchDirectory({
    Corefile: '. {\n hosts large\n}\n',
    large: lines(490_000, (index) => `::1 host-${index}\n`),
  });
  const check = new Child([...SMALL_HEAP, 'check', '-conf', 'Corefile'], { cwd });
  expect((await check.exited).status).toBe(1);
  expect(check.output).toContain('not enough memory');
});
