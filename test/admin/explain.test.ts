import { beforeAll, expect, it } from 'vitest';
import { endpoint, headlessService, namespaceObject, pod, slice } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { FedCluster } from '../support/fed-cluster.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { answering, denying } from '../support/mock-upstream.ts';
import { operate, operateHere, SHOP, SHOP_FILES, upstreamWith, WEB_POD } from './support.ts';

describeWith([], 'truename explain', () => {
  let shop;
  let upstream;

  beforeAll(async () => {
    upstream = await upstreamWith((query) => {
      if (query.name === 'broken.example.org.') return { rcode: 2 };
      return query.name.endsWith('.example.org.') ? answering()(query) : denying();
    });
    const corefile = `. {
      bind 127.0.0.1
      log
      errors
      prometheus {$METRICS}
      acl {
        drop net 10.9.9.9
      }
      kubernetes cluster.local in-addr.arpa {
        manifests cluster
      }
      cache 300
      forward . ${upstream.address}
    }`;
    shop = await operate(corefile, { files: SHOP_FILES });
  });

  it('shows the block, and the Service, slice and pod behind an answer', async () => {
    const { status, stdout } = await shop.run('explain', 'DB-0.db.shop.svc.cluster.local');
    expect(stdout).toMatch(/block +\S+Corefile:1, with .*kubernetes, forward/);
    expect(stdout).toMatch(/Service shop\/db is headless; unchanged here for [\d.]+ s/);
    expect(stdout).toMatch(/pod shop\/db-0 at 10.1.0.1 is ready in slice db-0; unchanged here for [\d.]+ s/);
    expect(stdout).toContain('db-0.db.shop.svc.cluster.local. 5 IN A 10.1.0.1');
    expect(stdout).not.toContain('\x1b');
    expect(status).toBe(0);
  });

  it.each([
    ['cart.shop', 'A', 'NXDOMAIN', 'no such Service: shop/cart'],
    ['db-1.db.shop', 'A', 'NXDOMAIN', 'the pod is not ready'],
    ['db-x.db.shop', 'A', 'NXDOMAIN', 'the pod has no hostname'],
    ['web-abc.web.shop', 'A', 'NXDOMAIN', 'the Service is not headless'],
    ['web.shop', 'aaaa', 'NODATA', 'has no records of this type'],
  ])('says why %s %s is denied', async (name, type, outcome, reason) => {
    const { status, stdout } = await shop.run('explain', `${name}.svc.cluster.local`, type);
    expect(stdout).toContain(reason);
    expect(stdout).toContain(`${outcome} from kubernetes`);
    expect(status).toBe(1);
  });

  it('takes an address for its reverse name', async () => {
    const { ways } = await shop.admin.get('explain', { name: '10.96.0.20' });
    expect(ways[0].answer).toEqual(['20.0.96.10.in-addr.arpa. 5 IN PTR web.shop.svc.cluster.local.']);
  });

  it('shows the upstream until a client has filled the cache, and then the cache', async () => {
    const findings = async () => JSON.stringify(await shop.admin.get('explain', { name: 'www.example.org' }));
    for (const _ of [1, 2]) expect(await findings()).toContain(`asked ${upstream.address} over UDP: NOERROR`);
    await shop.server.ask('www.example.org');
    expect(await findings()).toMatch(/answers with the upstream's answer, which has \d+ s left of 60/);
  });

  it('asks as the client that --from names, and exits with 4 on a failure', async () => {
    const { status, stdout } = await shop.run('explain', 'www.example.org', '--from', '10.9.9.9', '--json');
    expect(JSON.parse(stdout).ways).toMatchObject([{ outcome: 'DROPPED', repliedBy: 'acl' }]);
    expect(status).toBe(4);
  });

  it("walks the search path of the pod's namespace up to the first answer", async () => {
    const { status, stdout } = await shop.run('explain', 'db.shop', '--search', '--from', WEB_POD);
    expect(stdout).toContain(`client  ${WEB_POD}, pod shop/web-abc`);
    expect(stdout.match(/^\S+(?= A$)/gm)).toEqual([
      'db.shop.shop.svc.cluster.local.',
      'db.shop.svc.cluster.local.',
    ]);
    expect(status).toBe(0);
  });

  it('is neither counted nor logged', async () => {
    const counts = async () =>
      (await shop.server.probe('metrics')).body
        .split('\n')
        .filter((line) => /^(?:coredns_(?:dns|cache|acl)|truename_table)/.test(line));
    await shop.server.ask('before.example.org');
    const before = await counts();
    for (const name of [
      'web.shop.svc.cluster.local',
      'before.example.org',
      'new.example.org',
      'broken.example.org',
    ])
      await shop.admin.get('explain', { name });
    expect(before.length).toBeGreaterThan(10);
    expect(await counts()).toEqual(before);
    await shop.server.ask('after.example.org');
    await expect
      .poll(() => shop.server.process.output)
      .toMatch(/before\.example\.org.*\n.*after\.example\.org/);
  });

  it.each([
    [[], 2, 'a NAME is needed'],
    [['a..b'], 2, '"a..b" is not a domain name'],
    [['web', 'AAA'], 2, '"AAA" is not a record type'],
    [['web', '--from', 'web-0'], 2, "--from takes a pod's IP address"],
    [['web', '--search', '--from', '10.8.8.8'], 3, 'name its namespace with --namespace'],
    [['web', '--port', '1'], 3, 'not on port 1'],
    [['cluster.local', 'AXFR'], 3, 'a zone transfer cannot be explained'],
  ])('turns down %j', async (args, status, problem) => {
    expect(await shop.run('explain', ...args)).toEqual({
      status,
      stdout: '',
      stderr: expect.stringContaining(problem),
    });
  });

  it('says that an endpoint is held in grace, and then that it is gone', async () => {
    const clock = new ManualClock();
    const cluster = new FedCluster(SHOP);
    const { run } = await operateHere('. {\n bind 127.0.0.1\n kubernetes cluster.local\n}', {
      clock,
      provisions: cluster.provisions,
    });
    cluster.put(slice('shop', 'db', []));
    await clock.advance(500);
    expect((await run('explain', 'db-0.db.shop.svc.cluster.local')).stdout).toContain(
      'pod shop/db-0 at 10.1.0.1 is held in grace for 1.5 s more',
    );
    await clock.advance(1500);
    expect((await run('explain', 'db-0.db.shop.svc.cluster.local')).status).toBe(1);
  });

  it("follows a watched pod's own dnsConfig", async () => {
    const dnsConfig = { searches: ['shop.svc.cluster.local'], options: [{ name: 'ndots', value: '1' }] };
    const client = pod('ops', 'tool', ['10.2.0.1'], { spec: { dnsPolicy: 'None', dnsConfig } });
    const { provisions } = new FedCluster([...SHOP, namespaceObject('shop'), client]);
    const corefile = `. {
      bind 127.0.0.1
      kubernetes cluster.local {
        pods verified
      }
      forward . ${upstream.address}
    }`;
    const { admin } = await operateHere(corefile, { provisions });
    const tried = async (name) =>
      (await admin.get('explain', { name, from: '10.2.0.1', search: true })).ways.map((way) => way.name);
    expect(await tried('web')).toEqual(['web.shop.svc.cluster.local.']);
    expect(await tried('db-0.db')).toEqual(['db-0.db.', 'db-0.db.shop.svc.cluster.local.']);
    expect(await tried('web.')).toEqual(['web.']);
  });
});

describeWith(CONTROL_PLANE, 'truename explain with an API server', () => {
  it('shows the read that confirms a denial, and does not count it as a query', async () => {
    const cluster = await sharedCluster();
    const ns = await cluster.newNamespace();
    const waiting = endpoint(cluster.newPodAddress(), { pod: 'w-0', hostname: 'w-0', ready: false });
    await cluster.api.createAll(headlessService(ns, 'job'), slice(ns, 'job', [waiting]));
    const { server, run, admin } = await operate(`. {
      bind 127.0.0.1
      ready {$READY}
      kubernetes cluster.local {
        kubeconfig ${cluster.kubeconfig()}
      }
    }`);
    await server.untilReady();
    const { stdout } = await run('explain', `w-0.job.${ns}.svc.cluster.local`);
    expect(stdout).toMatch(/the pod is not ready.*\n.*a fresh read of the Service's slices/);
    const { metrics } = await admin.get('status', {});
    const outcomes = metrics.filter(({ name }) => name === 'truename_cluster_confirmations_total');
    expect(outcomes.map(({ value }) => value)).toEqual([0, 0, 0, 0]);
  });
});
