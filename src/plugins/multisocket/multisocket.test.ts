import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { checkCorefile } from '../../../test/support/test-server.ts';
import { readCpus } from '../../platform/resources.ts';
import { automaticSockets, mostSockets } from './plugin.ts';

const MIB = 1 << 20;
const MACHINE = { cpus: 64, memory: 65_536 * MIB };

function cpusUnder(membership: string, files: Record<string, string>) {
  const root = mkdtempSync(join(tmpdir(), 'truename-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const limits = Object.entries(files).map(([path, text]) => [`sys/fs/cgroup/${path}`, text]);
  for (const [path, text] of [['proc/self/cgroup', membership], ...limits]) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), `${text}\n`);
  }
  return readCpus(root, MACHINE.cpus);
}

test('a cgroup v2 quota is read, and the tightest ancestor counts', () => {
  expect(cpusUnder('0::/', { 'cpu.max': '250000 100000' })).toBe(2.5);
  expect(cpusUnder('0::/pod/dns', { 'pod/cpu.max': '300000 100000', 'pod/dns/cpu.max': 'max 100000' })).toBe(
    3,
  );
});

test("a cgroup v1 quota is read where the container's own group is mounted as the top", () => {
  const files = { 'cpu,cpuacct/cpu.cfs_quota_us': '400000', 'cpu,cpuacct/cpu.cfs_period_us': '100000' };
  const membership = '5:cpu,cpuacct:/kubepods/a\n4:memory:/kubepods/a\n1:name=systemd:/kubepods/a';
  expect(cpusUnder(membership, files)).toBe(4);
  const unlimited = { ...files, 'cpu,cpuacct/cpu.cfs_quota_us': '-1' };
  expect(cpusUnder(membership, unlimited)).toBe(MACHINE.cpus);
  expect(cpusUnder('', {})).toBe(MACHINE.cpus);
});

test.each([
  [64, 170, 1],
  [64, 100, 1],
  [64, 256, 4],
  [2.5, 1024, 2],
  [0.1, 1024, 1],
  [64, 4096, 8],
])('%d CPUs and %d MiB give %d sockets', (cpus, mebibytes, sockets) => {
  expect(automaticSockets({ cpus, memory: mebibytes * MIB })).toBe(sockets);
});

test('a written number is cut to what memory allows, with a warning', async () => {
  expect(mostSockets({ cpus: 64, memory: 170 * MIB })).toBe(4);
  expect(await checkCorefile('. {\n multisocket 64\n whoami\n}')).toEqual({
    errors: [],
    warnings: [expect.stringMatching(/Corefile:2.*using \d+ of 64 sockets/)],
  });
  expect(await checkCorefile('. {\n multisocket\n whoami\n}')).toEqual({ errors: [], warnings: [] });
});

test.each(['0', '-1', 'many', '1 2', '2 {\n tcp\n}', '2\n multisocket 3'])(
  'multisocket %j is refused',
  async (rest) => {
    const { errors } = await checkCorefile(`. {\n multisocket ${rest}\n}`);
    expect(errors).toEqual([expect.stringContaining('multisocket')]);
  },
);
