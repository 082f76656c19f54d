import { mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { gistOf } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { startServer } from '../../../test/support/test-server.ts';

const yaml = (name, address) =>
  `apiVersion: v1\nkind: Service\nmetadata:\n  name: ${name}\nspec:\n  clusterIP: ${address}\n`;
const json = (name, clusterIP) => ({ metadata: { name }, spec: { clusterIP } });

async function start(files) {
  const clock = new ManualClock();
  const server = await startServer('. {\n kubernetes cluster.local {\n manifests objects\n }\n }', {
    clock,
    files: Object.fromEntries(Object.entries(files).map(([name, text]) => [`objects/${name}`, text])),
  });
  return {
    clock,
    server,
    path: (name) => join(server.directory, 'objects', name),
    gist: async (name) => gistOf(await server.ask(`${name}.default.svc.cluster.local`)),
    log: () => server.runtime.logLines.join('\n'),
  };
}

test.each([
  [
    'several documents',
    'a.yaml',
    `# two\n---\n${yaml('other', '10.96.0.2')}---\n\n---\n${yaml('web', '10.96.0.1')}`,
  ],
  ['a list', 'a.yml', `kind: List\nitems:\n- ${yaml('web', '10.96.0.1').replaceAll('\n', '\n  ')}`],
  ['a typed list', 'a.json', JSON.stringify({ kind: 'ServiceList', items: [json('web', '10.96.0.1')] })],
  ['a BOM and CRLF', 'a.yaml', `\ufeff${yaml('web', '10.96.0.1').trim().replaceAll('\n', '\r\n\r\n')}`],
  ['tabs', 'a.yaml', yaml('web', '10.96.0.1').replaceAll('  ', '\t').replaceAll(': ', ':\t')],
  [
    'UTF-16',
    'a.json',
    Buffer.from(`\ufeff${JSON.stringify({ kind: 'Service', ...json('web', '10.96.0.1') })}`, 'utf16le'),
  ],
])('reads %s', async (_, name, text) => {
  const { gist, log } = await start({ [name]: text, '.a.yaml': '{', 'notes.txt': '{' });
  expect(await gist('web')).toBe('10.96.0.1');
  expect(log()).not.toMatch(/ERROR|WARNING/);
});

test('follows an edit, a new file and a removal, but not a file caught in mid-save', async () => {
  const { clock, server, path, gist } = await start({
    'a.json': JSON.stringify({ kind: 'Service', ...json('web', '10.96.0.1') }),
  });
  server.writeFile('objects/a.json', '[]');
  await clock.advance(400);
  expect(await gist('web')).toBe('10.96.0.1');
  server.writeFile('objects/a.json', JSON.stringify({ kind: 'Service', ...json('web', '10.96.0.2') }));
  server.writeFile('objects/b.json', JSON.stringify({ kind: 'Service', ...json('db', '10.96.0.3') }));
  await clock.advance(800);
  expect([await gist('web'), await gist('db')]).toEqual(['10.96.0.2', '10.96.0.3']);
  rmSync(path('a.json'));
  await clock.advance(800);
  expect([await gist('web'), await gist('db')]).toEqual(['NXDOMAIN', '10.96.0.3']);
});

test("follows a ConfigMap's swap of links", async () => {
  const { clock, server, path, gist } = await start({ '..1/a.yaml': yaml('web', '10.96.0.1') });
  symlinkSync('..1', path('..data'));
  symlinkSync('..data/a.yaml', path('a.yaml'));
  await clock.advance(800);
  await expect.poll(() => gist('web'), { timeout: 20_000 }).toBe('10.96.0.1');
  server.writeFile('objects/..2/a.yaml', yaml('web', '10.96.0.2'));
  symlinkSync('..2', path('..next'));
  renameSync(path('..next'), path('..data'));
  await clock.advance(800);
  await expect.poll(() => gist('web'), { timeout: 20_000 }).toBe('10.96.0.2');
});

const ALIAS_BOMB = [...'bcdefghi'].reduce(
  (text, name, index) => `${text}${name}: &${name} [${Array(9).fill(`*${'abcdefgh'[index]}`)}]\n`,
  'a: &a [x]\n',
);

test.each([
  ['bad syntax', 'kind: [Service\n', /a\.yaml: .* at line \d+.*; its last good content is kept/],
  ['no bytes', '', /is empty; delete it/],
  ['no kind', 'name: web\n', /a document has no "kind"/],
  ['an alias bomb', ALIAS_BOMB, /alias/],
  ['deep nesting', '['.repeat(20_000) + ']'.repeat(20_000), /a\.yaml: .*; its last good content is kept/],
  ['too many bytes', '#'.repeat(3 * 1024 * 1024), /the limit is 2097152/],
  [
    'a bad address',
    yaml('web', '10.96.0.300'),
    /default\/web: spec\.clusterIP must be an IP address.*last good form is kept/,
  ],
  ['no address', yaml('web', ''), /it needs a spec\.clusterIP/],
])('reports an edit with %s, and keeps what was good', async (_, text, report) => {
  const { clock, server, gist, log } = await start({ 'a.yaml': yaml('web', '10.96.0.1') });
  server.writeFile('objects/a.yaml', text);
  await clock.advance(800);
  await expect.poll(log, { timeout: 20_000 }).toMatch(report);
  expect(await gist('web')).toBe('10.96.0.1');
});

test('skips and counts an object that makes no sense, and names the kinds that it has no use for', async () => {
  const knative = yaml('fn', '10.96.0.9').replace('v1', 'serving.knative.dev/v1');
  const { server, gist, log } = await start({
    'a.yaml': [yaml('bad', 'x'), knative, yaml('web', '10.96.0.1')].join('---\n'),
  });
  expect([await gist('web'), await gist('fn')]).toEqual(['10.96.0.1', 'NXDOMAIN']);
  expect(server.runtime.metric('truename_cluster_skipped_objects_total', { kind: 'services' })).toBe(1);
  expect(log()).toContain('no records come from "serving.knative.dev/Service"');
});

test('keeps answering while the directory is gone, and lets the data grow old', async () => {
  const { clock, server, path, gist, log } = await start({ 'a.yaml': yaml('web', '10.96.0.1') });
  const age = () => server.runtime.metric('truename_cluster_data_age_seconds', { kind: 'services' });
  rmSync(path(''), { recursive: true });
  await clock.advance(4000);
  expect([await gist('web'), age(), log().match(/cannot read the manifests/g).length]).toEqual([
    '10.96.0.1',
    4,
    1,
  ]);
  mkdirSync(path(''));
  await clock.advance(800);
  expect([await gist('web'), age()]).toEqual(['NXDOMAIN', 0]);
});
