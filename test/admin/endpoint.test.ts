import { once } from 'node:events';
import {
  chownSync,
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { AdminClient } from '../../src/admin/client.ts';
import { run } from '../lab/child.ts';
import { TRUENAME } from '../lab/dns-server.ts';
import { endpoint, slice } from '../lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../lab/programs.ts';
import { RelayLab } from '../lab/relay.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { FedCluster } from '../support/fed-cluster.ts';
import { freePort } from '../support/free-port.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { operateHere, SHOP, startProcess, truename } from './support.ts';

const WHOAMI = '. {\n bind 127.0.0.1\n whoami\n}';
const CLUSTER = '. {\n bind 127.0.0.1\n kubernetes cluster.local\n}';

const modeOf = (path: string) => (lstatSync(path).mode & 0o777).toString(8);

function newPlace() {
  const place = scratchDirectory();
  const env = { TRUENAME_ADMIN_DIR: place };
  return { place, env, directories: () => readdirSync(place).map((name) => join(place, name)) };
}

describeWith([], 'the admin socket', () => {
  it('is private whatever the umask, is found by itself, and goes with its server', async () => {
    const { env, directories } = newPlace();
    const command = ['sh', '-c', 'umask 0; exec "$@"', 'sh', ...TRUENAME];
    const server = await startProcess(WHOAMI, { env, command });
    const [directory] = directories();
    expect([modeOf(directory), modeOf(join(directory, 'socket'))]).toEqual(['700', '600']);
    expect((await truename(['explain', 'a.test'], { env })).stdout).toContain('from whoami');
    await server.process.stop('SIGTERM');
    expect(directories()).toEqual([]);
    expect(await truename(['top'], { env })).toMatchObject({
      status: 3,
      stderr: expect.stringContaining('no server of this user'),
    });
  });

  it('offers a choice of servers, and passes over one that is leaving or dead', async () => {
    const { env, directories } = newPlace();
    const dead = await startProcess(WHOAMI, { env });
    await dead.process.stop('SIGKILL');
    const [stale] = directories();
    utimesSync(stale, 0, 0);
    const lame = '. {\n bind 127.0.0.1\n whoami\n health {$HEALTH} {\n lameduck 5m\n }\n}';
    const leaving = await startProcess(lame, { env });
    expect(existsSync(stale)).toBe(false);
    const staying = await startProcess(WHOAMI, { env });

    const { status, stderr } = await truename(['explain', 'a.test'], { env });
    for (const { process } of [leaving, staying])
      expect(stderr).toMatch(new RegExp(`--admin \\S+ +\\(process ${process.pid},`));
    expect(status).toBe(2);
    leaving.process.signal('SIGTERM');
    await leaving.process.waitFor('lame duck', () => leaving.process.output.includes('lameduck mode'));
    expect((await truename(['explain', 'a.test'], { env })).stdout).toContain(`:${staying.ports.dns}`);
  });

  it("takes over a dead server's path, but not a live one's", async () => {
    const path = join(scratchDirectory(), 'admin');
    const start = () => startProcess(WHOAMI, { args: ['-admin', path], env: newPlace().env });
    const pidAtPath = async () => (await new AdminClient(path).get('status', {})).pid;
    const first = await start();
    expect((await start()).process.output).toContain('another server listens there');
    expect(await pidAtPath()).toBe(first.process.pid);
    await first.process.stop('SIGKILL');
    const third = await start();
    expect([await pidAtPath(), modeOf(path)]).toEqual([third.process.pid, '600']);
  });

  it('leaves a link at its path alone, and serves DNS although it has no place for a socket', async () => {
    const directory = scratchDirectory({ precious: 'kept' });
    const path = join(directory, 'link');
    symlinkSync('precious', path);
    const env = { TRUENAME_ADMIN_DIR: join(directory, 'missing') };
    const server = await startProcess(WHOAMI, { args: ['-admin', path], env });
    expect(server.process.output).toMatch(/WARNING. no admin socket .*not a socket.*missing \(ENOENT\)/);
    expect(readFileSync(path, 'utf8')).toBe('kept');
    expect((await server.ask('a.test')).rcode).toBe(0);
  });

  it.runIf(process.geteuid() === 0)(
    "does not believe another user's directory, or a link to one",
    async () => {
      const { place, env, directories } = newPlace();
      await startProcess(WHOAMI, { env });
      const [directory] = directories();
      symlinkSync(directory, join(place, 'truename-admin-link'));
      chownSync(directory, 65534, 65534);
      expect((await truename(['explain', 'a.test'], { env })).status).toBe(3);
    },
  );

  it('can be turned off', async () => {
    const { env, directories } = newPlace();
    const server = await startProcess(WHOAMI, { env, args: ['-admin', 'off'] });
    expect([...directories(), ...readdirSync(server.directory)]).toEqual(['Corefile']);
  });
});

describeWith([], 'admin requests', () => {
  it.each([
    ['hello\n', 'one line of JSON'],
    ['null\n', 'knows no request'],
    ['{"request":"constructor"}\n', 'knows no request'],
    ['{"request":"explain","name":7}\n', 'is not a domain name'],
    ['{"request":"top","interval":0}\n', 'must be from 100'],
    ['{"request":"names"}\n', 'has no "kubernetes" directive'],
    ['x'.repeat(20_000), 'at most 16384 bytes'],
  ])('refuses bad request %#, and goes on', async (request, problem) => {
    const { admin } = await operateHere(WHOAMI);
    const socket = connect(admin.path);
    socket.write(request);
    expect(JSON.parse(await text(socket)).error).toContain(problem);
    expect((await admin.get('status', {})).pid).toBe(process.pid);
  });

  it('bounds its connections, and ends those that say nothing', async () => {
    const clock = new ManualClock();
    const { admin } = await operateHere(WHOAMI, { clock });
    const idle = range(16).map(() => connect(admin.path));
    await Promise.all(idle.map((socket) => once(socket, 'connect')));
    await expect(admin.get('status', {})).rejects.toThrow('already serves 16 commands');
    await clock.advance(5000);
    for (const socket of idle) expect(await text(socket)).toContain('no request came in time');
    await expect.poll(() => admin.get('status', {})).toHaveProperty('listeners');
  });

  it('gives equal digests for equal clusters, whatever the order and the grace', async () => {
    const clusters = [new FedCluster(SHOP), new FedCluster(SHOP.toReversed())];
    const servers = await Promise.all(clusters.map(({ provisions }) => operateHere(CLUSTER, { provisions })));
    const digests = () =>
      Promise.all(
        servers.map(async ({ admin }) => (await admin.get('status', { digest: true })).clusters[0].digest),
      );
    const [first, second] = await digests();
    expect(first).toEqual({ ...second, services: 2, endpoints: 3 });
    clusters[0].put(slice('shop', 'web', [endpoint('10.1.0.9', { pod: 'web-new' })]));
    expect((await digests())[0].value).not.toBe(second.value);
    clusters[0].put(SHOP[1]);
    expect(await digests()).toEqual([first, first]);
  });

  it('lists the names of the cluster', async () => {
    const { admin } = await operateHere(CLUSTER, { provisions: new FedCluster(SHOP).provisions });
    const names = [];
    for await (const { name, type } of admin.stream('names', {})) names.push(`${name} ${type}`);
    expect(names).toEqual(
      expect.arrayContaining([
        'db-0.db.shop.svc.cluster.local. A',
        '_http._tcp.web.shop.svc.cluster.local. SRV',
      ]),
    );
    expect(names.join()).not.toContain('db-1');
  });
});

describeWith(NAMESPACES, 'the usual place of the admin socket', () => {
  // In a mount namespace with a /dev/shm of its own, which the command then joins.
  it.each([
    ['rw', '/dev/shm'],
    ['ro', '$TMPDIR'],
  ])('with /dev/shm mounted %s is in %s', async (mode, place) => {
    const env = { TRUENAME_ADMIN_DIR: '', TMPDIR: scratchDirectory() };
    const script = `mount -t tmpfs -o ${mode} tmpfs /dev/shm && exec "$@"`;
    const server = await startProcess(WHOAMI, {
      env,
      command: ['unshare', '--mount', 'sh', '-c', script, 'sh', ...TRUENAME],
    });
    const inside = ['nsenter', '--mount', '--target', `${server.process.pid}`];
    const command = `ls ${place}/truename-admin-*/socket && "$@" explain a.test; true`;
    expect(await run([...inside, 'sh', '-c', command, 'sh', ...TRUENAME], { env })).toContain('from whoami');
  });
});

describeWith(CONTROL_PLANE, 'a relay that serves DNS', () => {
  it('has an admin socket too', async () => {
    const lab = await RelayLab.create(await sharedCluster());
    const directory = scratchDirectory({ Corefile: CLUSTER });
    const admin = ['--admin', join(directory, 'admin')];
    const args = ['-conf', join(directory, 'Corefile'), '-p', `${await freePort()}`, ...admin];
    const { process } = await lab.startRelay({ args });
    await process.waitFor('banner', () => process.output.includes('relay on'));
    await expect
      .poll(async () => (await truename(['explain', 'kubernetes', '--search', ...admin])).stdout)
      .toContain('Service default/kubernetes has the cluster IP');
  });
});
