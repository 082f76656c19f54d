import { cpSync, existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { VERSION } from '../../src/base/package-version.ts';
import { run } from '../lab/child.ts';
import { DnsServer } from '../lab/dns-server.ts';
import { openScope, scratchDirectory } from '../lab/resources.ts';
import { dataOf } from '../support/dns-client.ts';
import { CLUSTER_FILES, SERVICE_ADDRESS, SERVICE_NAME } from '../support/small-cluster.ts';

const PROJECT = resolve(import.meta.dirname, '../..');
const QUICKLY = ['--prefer-offline', '--no-audit', '--no-fund'];
const INSTALL_TIMEOUT = 600_000;
/** What a surrounding `npm test` sets would send an inner npm back to this checkout. */
const npm = ['env', '-u', 'npm_config_local_prefix', '-u', 'npm_config_prefix', 'npm'];
const COREFILE = `. {
    bind 127.0.0.1
    multisocket 2
    prometheus {$METRICS}
    kubernetes cluster.local {
        manifests cluster
    }
}`;

const release = openScope();
let repository: string;

/** Packing builds anew, so it works on a copy and leaves `dist` to the other tests. */
beforeAll(async () => {
  repository = scratchDirectory();
  const unneeded = /^(node_modules|dist|\.git|test|scenarios|bench)$/;
  cpSync(PROJECT, repository, {
    recursive: true,
    filter: (path) => !unneeded.test(path.slice(PROJECT.length + 1)),
  });
  const git = (...args: string[]) =>
    run(
      [
        'git',
        '-c',
        'user.name=test',
        '-c',
        'user.email=test@example.org',
        '-c',
        'commit.gpgsign=false',
        ...args,
      ],
      { cwd: repository },
    );
  await git('init', '--quiet');
  await git('add', '--all');
  await git('commit', '--quiet', '--message', 'Copy the checkout');
});
afterAll(release);

async function expectServes(program: string): Promise<void> {
  expect(await run([program, '--version'])).toContain(`truename-${VERSION}\n`);
  const server = await DnsServer.start(COREFILE, { command: [program], files: CLUSTER_FILES });
  expect(dataOf((await server.ask(SERVICE_NAME)).answer)).toEqual([SERVICE_ADDRESS]);
  expect(await server.metric('truename_transport_info', { transport: 'batched' })).toBe(1);
  expect(await server.metric('truename_workers')).toBe(1);
  expect((await server.process.stop('SIGTERM')).status).toBe(0);
}

test('the tarball holds the program and the manual, serves, and runs and types the example', {
  timeout: INSTALL_TIMEOUT,
}, async () => {
  const project = scratchDirectory({ 'package.json': '{ "private": true, "type": "module" }' });
  symlinkSync(join(PROJECT, 'node_modules'), join(repository, 'node_modules'));
  const [{ filename, files }] = JSON.parse(
    await run([...npm, 'pack', '--json', '--pack-destination', project], { cwd: repository }),
  );
  const paths = files.map(({ path }) => path);
  const wanted =
    /^(package\.json|LICENSE|[A-Z]+\.md|dist\/.*\.c?js|dist\/(index|library\/.*)\.d\.ts|(docs|examples)\/.*|src\/plugins\/\w+\/README\.md)$/;
  expect(paths.filter((path) => !wanted.test(path) || path.includes('.test.'))).toEqual([]);
  expect(paths).toEqual(expect.arrayContaining(['docs/library.md', 'src/plugins/multisocket/README.md']));

  await run([...npm, 'install', ...QUICKLY, `./${filename}`], { cwd: project });
  await expectServes(join(project, 'node_modules/.bin/truename'));

  cpSync(
    join(project, 'node_modules/truename/examples/library/dashed-addresses.ts'),
    join(project, 'example.ts'),
  );
  const types = ['--types', 'node', '--typeRoots', join(PROJECT, 'node_modules/@types')];
  await run(
    [
      join(PROJECT, 'node_modules/.bin/tsc'),
      '--strict',
      '--module',
      'nodenext',
      '--target',
      'es2023',
      ...types,
      'example.ts',
    ],
    { cwd: project },
  );
  expect(await run([process.execPath, 'example.js'], { cwd: project })).toBe(
    'All three answers are right.\n',
  );
  const inner = run([process.execPath, '-e', 'import("truename/dist/server/server.js")'], { cwd: project });
  await expect(inner).rejects.toThrow('ERR_PACKAGE_PATH_NOT_EXPORTED');
});

test('a git URL installs, builds and serves', { timeout: INSTALL_TIMEOUT }, async () => {
  const project = scratchDirectory({ 'package.json': '{ "private": true }' });
  await run([...npm, 'install', ...QUICKLY, `git+${pathToFileURL(repository)}`], { cwd: project });
  await expectServes(join(project, 'node_modules/.bin/truename'));
});

test('an install without development tools leaves what is built alone', {
  timeout: INSTALL_TIMEOUT,
}, async () => {
  const checkout = scratchDirectory();
  await run(['git', 'clone', '--quiet', repository, checkout]);
  mkdirSync(join(checkout, 'dist/kept'), { recursive: true });
  await run([...npm, 'ci', '--omit=dev', ...QUICKLY], { cwd: checkout });
  const has = (path: string) => existsSync(join(checkout, path));
  expect(['dist/kept', 'node_modules/koffi', 'node_modules/typescript'].map(has)).toEqual([
    true,
    true,
    false,
  ]);
});
