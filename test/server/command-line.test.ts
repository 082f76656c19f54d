import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { Child } from '../lab/child.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { NetworkNamespace } from '../lab/namespace.ts';
import { NAMESPACES } from '../lab/programs.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { NODE_CACHE_TEMPLATE } from '../lab/stock-manifests.ts';
import { describeWith } from '../lab/suite.ts';
import { ask, dataOf, rcodeOf } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';

const WHOAMI = '. {\n bind 127.0.0.1\n whoami\n}\n';
const LAMEDUCK = WHOAMI.replace('whoami', 'whoami\n health {$HEALTH} {\n lameduck 1h\n }');
const truename = (args, options) => new Child([...TRUENAME, ...args], options).exited;
const start = (corefile, ...args) => DnsServer.start(corefile, { command: TRUENAME, args });

describeWith([], 'the command line', () => {
  it.each([
    [['-version'], 0, /^truename-\d+\.\d+\.\d+\n/],
    [['--version'], 0, /^truename-/],
    [['-plugins'], 0, /^kubernetes$/m],
    [['--help'], 0, /--dns.port, -p PORT.*Commands/s],
    [['check', '-h'], 0, /Usage: truename check/],
    [['help'], 0, /Commands/],
    [['help', 'top'], 0, /Usage: truename top/],
    [['version'], 0, /^truename-/],
    [['check', 'absent'], 1, /cannot read absent/],
    [['validate'], 2, /not a command; try "truename check"/],
    [['Corefile'], 2, /write "truename -conf Corefile"/],
    [['-conf', 'x', 'check'], 2, /extra command line arguments: check; a command comes first/],
    [['-cnof', 'x'], 2, /flag provided but not defined: -cnof/],
    [['-conf'], 2, /flag needs an argument/],
    [['-p=70000'], 2, /from 1 to 65535/],
    [['-conf', 'absent'], 1, /\[FATAL\] cannot read absent: no such file/],
  ])('%j exits with %i', async (args, expected, output) => {
    const { status, stdout, stderr } = await truename(args, { cwd: scratchDirectory() });
    expect([status, stdout + stderr]).toEqual([expected, expect.stringMatching(output)]);
  });

  it('check prints every error at once, and passes a good Corefile', async () => {
    const input = '. {\n cahce\n reload 1s\n pprof\n}\nb:99999 {\n}\n';
    const bad = await truename(['check', '-conf', 'stdin'], { input });
    expect(bad.status).toBe(1);
    expect(bad.stdout.match(/^\w+: stdin:\d/gm).sort()).toEqual([
      'error: stdin:2',
      'error: stdin:3',
      'error: stdin:6',
      'warning: stdin:4',
    ]);
    const good = await truename(['check', '--json'], { cwd: scratchDirectory({ Corefile: WHOAMI }) });
    expect([good.status, JSON.parse(good.stdout)]).toEqual([0, { valid: true, errors: [], warnings: [] }]);
  });

  it("check passes node-cache's template, and names the line of a mistake in it", async () => {
    const check = (input) => truename(['check', '-conf', 'stdin', '--json'], { input });
    expect(NODE_CACHE_TEMPLATE).toContain('__PILLAR__');
    expect(JSON.parse((await check(NODE_CACHE_TEMPLATE)).stdout)).toMatchObject({ valid: true, errors: [] });
    const { stdout } = await check('. {\n bind __PILLAR__LOCAL__DNS__\n cahce\n}');
    expect(JSON.parse(stdout).errors).toEqual([expect.stringMatching(/^stdin:3.*cahce/)]);
  });

  it('starts with a Corefile that has no block, and does not reload to one', async () => {
    const server = await start('# nothing yet\n');
    expect(rcodeOf(await server.ask('example.org'))).toBe('NOERROR');
    server.process.signal('SIGUSR1');
    await expect
      .poll(() => server.process.output)
      .toMatch(/"whoami" answers.*Restart failed: .*no server block/s);
  });

  it('serves whoami and log without any Corefile', async () => {
    const port = await freePort();
    const child = new Child([...TRUENAME, '-p', `${port}`], { cwd: scratchDirectory() });
    await child.waitFor('banner', () => child.output.startsWith(`.:${port}\ntruename-`));
    await ask({ host: '127.0.0.1', port }, 'a.example');
    await expect.poll(() => child.output).toContain('"A IN a.example. udp');
  });

  it('writes every line as JSON on request', async () => {
    const server = await start(
      WHOAMI.replace('whoami', 'whoami\n log\n reload\n pprof'),
      '-log-format',
      'json',
    );
    await server.ask('a"\\010b.example');
    const { stdout } = await server.process.stop('SIGTERM');
    const lines = stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines).toContainEqual({
      time: expect.any(String),
      level: 'INFO',
      msg: expect.stringContaining('a\\"\\010b.example.'),
      client: '127.0.0.1',
      name: 'a\\"\\010b.example.',
      type: 'A',
      rcode: 'NOERROR',
      duration: expect.any(Number),
      origin: 'directive',
    });
    expect(lines).toContainEqual(expect.objectContaining({ plugin: 'reload' }));
  });

  it('reloads on SIGUSR1 without opening the inspector, ignores SIGHUP, and ends on SIGTERM', async () => {
    const server = await start(WHOAMI, '-pidfile', 'pid', '-quiet');
    const pidfile = join(server.directory, 'pid');
    await expect.poll(() => readFileSync(pidfile, 'utf8')).toBe(`${server.process.pid}\n`);
    server.writeCorefile(WHOAMI.replace('.', 'org'));
    server.process.signal('SIGHUP');
    server.process.signal('SIGUSR1');
    await expect.poll(async () => rcodeOf(await server.ask('net'))).toBe('REFUSED');
    const { status, stdout, stderr } = await server.process.stop('SIGTERM');
    expect([status, stderr, existsSync(pidfile)]).toEqual([0, '', false]);
    expect(stdout).toMatch(/^\[INFO\] Reloading\n/);
  });

  it.each([
    ['SIGINT', 2],
    ['SIGQUIT', 0],
  ])('cuts lameduck short on %s', async (signal, expected) => {
    const server = await start(LAMEDUCK);
    await expect.poll(() => server.process.output).toContain('truename-');
    server.process.signal('SIGINT');
    await expect.poll(() => server.process.output).toContain('Going into lameduck mode for 1h');
    expect(rcodeOf(await server.ask('a'))).toBe('NOERROR');
    expect((await server.process.stop(signal)).status).toBe(expected);
  });
});

describeWith(NAMESPACES, 'the example', () => {
  it('answers the question that it prints', async () => {
    const namespace = await NetworkNamespace.create();
    const child = namespace.spawn([process.execPath, 'scripts/start-example.mjs']);
    await child.waitFor('banner', () => child.output.includes('truename-'));
    const [, host, port, name] = /dig @(\S+) -p (\d+) (\S+)/.exec(child.output);
    const reply = await namespace.inside(() => ask({ host, port: Number(port) }, name));
    expect(dataOf(reply.answer)).toEqual(['10.96.0.20']);
    expect(child.output).not.toMatch(/WARNING|ERROR/);
  });
});
