import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { httpRequest, metricIn } from '../lab/http.ts';
import { HASTY, LOCAL_ADDRESSES, LoneNode, whoAnswers } from '../lab/lone-node.ts';
import { NODE_SITE } from '../lab/node-site.ts';
import { programPath } from '../lab/programs.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';
import { answering } from '../support/mock-upstream.ts';

const [LOCAL] = LOCAL_ADDRESSES;
const SKIP = '-m comment --comment "NodeLocal DNS Cache: skip conntrack" -j NOTRACK';
const ALLOW = '-m comment --comment "NodeLocal DNS Cache: allow DNS traffic" -j ACCEPT';

const shell = (lone: LoneNode, script: string) => lone.node.namespace.run(['sh', '-ec', script]);
const metrics = async ({ node }: LoneNode, port: number) =>
  (await node.namespace.inside(() => httpRequest(`http://127.0.0.1:${port}/metrics`))).body;

const leaveNodeCacheRules = (iptables: string) => `
  ${iptables} -t raw -I PREROUTING -p udp -d ${LOCAL} --dport 53 ${SKIP}
  ${iptables} -t raw -I OUTPUT -p udp -d ${LOCAL} --dport 53 ${SKIP}
  ${iptables} -I INPUT -p udp -d ${LOCAL} --dport 53 ${ALLOW}`;

describeWith([...NODE_SITE, 'dnsmasq'], "a node's rules", () => {
  describe.each([
    ['nft', 'legacy'],
    ['legacy', 'nft'],
  ] as const)('where kubelet uses the %s back end', (backEnd, otherBackEnd) => {
    it('skip conntrack while the server lives, fall back when it is killed, and are repaired and removed', async () => {
      const lone = await LoneNode.create();
      const { node, pod } = lone;
      await shell(
        lone,
        `for program in iptables ip6tables; do
           $program-${backEnd} -t mangle -N KUBE-IPTABLES-HINT
           $program-${backEnd} -A INPUT -p udp --dport 53 -j DROP
         done
         ${leaveNodeCacheRules('iptables-nft')}
         ${leaveNodeCacheRules('iptables-legacy')}`,
      );

      const first = await lone.start();
      expect(await lone.answerers(pod)).toEqual(['node']);
      expect(await lone.answerers(node)).toEqual(['node']);
      expect(await node.trackedQueries([...pod.addresses, ...lone.addresses])).toEqual([]);
      expect(await node.rules(backEnd)).not.toContain('NodeLocal');
      expect(await node.rules(otherBackEnd)).not.toMatch(/NodeLocal|TRUENAME/);

      await first.stop('SIGKILL');
      expect(await lone.answerers(pod)).toEqual(['central']);
      expect(await lone.answerers(node)).toEqual(['central']);
      expect(await node.trackedQueries(pod.addresses)).toHaveLength(8);

      const second = await lone.start(['-syncinterval=300ms']);
      expect(await lone.answerers(pod)).toEqual(['node']);
      expect(await lone.answerers(node)).toEqual(['node']);

      const rulesOnly = async () => (await node.rules(backEnd)).match(/^-A .*TRUENAME.*/gm);
      const installed = await rulesOnly();
      expect(installed?.filter((line) => line === '-A PREROUTING -j TRUENAME-IN')).toHaveLength(2);
      await shell(
        lone,
        `iptables-${backEnd} -t raw -F; nft flush chain ip truename translate; ip6tables-${backEnd} -F
         ip6tables-${backEnd} -t raw -D TRUENAME-IN 1; ip link delete nodelocaldns`,
      );
      await expect.poll(rulesOnly, { interval: 200 }).toEqual(installed);
      await expect.poll(() => lone.answerers(node)).toEqual(['node']);
      expect(await lone.answerers(pod)).toEqual(['node']);
      const page = await metrics(lone, 9253);
      expect(metricIn(page, 'truename_node_repairs_total', { part: 'interface' })).toBe(1);
      expect(metricIn(page, 'truename_node_repairs_total', { part: 'rules' })).toBeGreaterThan(1);

      expect((await second.stop('SIGTERM')).status).toBe(0);
      expect(await node.rules(backEnd)).not.toContain('TRUENAME');
      expect(await node.rules(backEnd)).toContain('--dport 53 -j DROP');
      expect(await shell(lone, 'ip -brief address')).not.toContain('nodelocaldns');
    }, 240_000);
  });

  it("keep strangers off the node's own address, and cost a lone host-network client one refusal", async () => {
    const lone = await LoneNode.create();
    const { router } = lone.site;
    const [nodeAddress] = lone.node.addresses;
    await router.namespace.addAddresses(['203.0.113.9']);
    const server = await lone.start();
    expect(await whoAnswers(router, nodeAddress, { from: '10.0.0.254' })).toBe('node');
    expect(await whoAnswers(router, nodeAddress, { from: '203.0.113.9' })).toBe('ECONNREFUSED');

    await server.stop('SIGKILL');
    expect(await whoAnswers(router, nodeAddress, { from: '203.0.113.9' })).toBe('ECONNREFUSED');
    expect(await whoAnswers(lone.node, LOCAL)).toBe('ECONNREFUSED');
    expect(await whoAnswers(lone.node, LOCAL)).toBe('central');
  });

  it('stay with -skipteardown, and keep their central servers for a process that knows none', async () => {
    const lone = await LoneNode.create();
    await (await lone.start(['-skipteardown'])).stop('SIGTERM');
    expect(await lone.answerers(lone.node)).toEqual(['central']);
    await (await lone.start(['-fallback='])).stop('SIGKILL');
    expect(await lone.answerers(lone.pod)).toEqual(['central']);
  });

  it('leave nothing behind of the addresses that an overlapping successor does not have', async () => {
    const lone = await LoneNode.create();
    const old = await lone.start();
    const successor = await lone.start([`-localip=${LOCAL}`, '-nodeip=']);
    await old.stop('SIGTERM');
    expect(await shell(lone, 'ip -brief address')).not.toContain(LOCAL_ADDRESSES[1]);
    expect(await shell(lone, 'ip6tables-nft-save')).not.toContain('TRUENAME');
    expect(await whoAnswers(lone.pod, LOCAL)).toBe('node');
    expect(await lone.node.trackedQueries(lone.pod.addresses)).toEqual([]);
    await successor.stop('SIGTERM');
    expect(await shell(lone, 'ip -brief address')).not.toContain('nodelocaldns');
  });

  it("leave the node's own port to another listener, and serve the other addresses beside it", async () => {
    const lone = await LoneNode.create();
    const dnsmasq = lone.node.namespace.spawn(
      'dnsmasq -k --conf-file=/dev/null --no-resolv --pid-file= --user=root --group=root --address=/example/192.0.2.3'.split(
        ' ',
      ),
    );
    const [nodeAddress] = lone.node.addresses;
    const ownPort = () =>
      Promise.all(
        [lone.pod, lone.node].flatMap((client) =>
          [false, true].map((tcp) => whoAnswers(client, nodeAddress, { tcp })),
        ),
      );
    await dnsmasq.waitFor('answers', async () => (await ownPort()).every((who) => who === '192.0.2.3'));

    const server = await lone.start();
    expect(server.output).toContain(`another program listens on port 53 of ${nodeAddress}`);
    expect(await ownPort()).toEqual(Array(4).fill('192.0.2.3'));
    for (const client of [lone.pod, lone.node]) {
      expect(await whoAnswers(client, LOCAL)).toBe('node');
      expect(await whoAnswers(client, LOCAL, { tcp: true })).toBe('central');
    }
    await server.stop('SIGKILL');
    expect(await ownPort()).toEqual(Array(4).fill('192.0.2.3'));
    expect(await whoAnswers(lone.pod, LOCAL)).toBe('central');
  });

  it('give way to a host port, also to one that comes later, for as long as it is there', async () => {
    const lone = await LoneNode.create();
    const { router } = lone.site;
    const [nodeAddress] = lone.node.addresses;
    const owner = await lone.node.addPod();
    await startUpstreamIn(owner.namespace, owner.addresses[0], answering('192.0.2.3'));
    await router.namespace.addAddresses(['203.0.113.9']);
    const outsiders = (options = {}) =>
      Promise.all(
        ['10.0.0.254', '203.0.113.9'].map((from) => whoAnswers(router, nodeAddress, { from, ...options })),
      );
    await lone.start(['-syncinterval=200ms', `-localip=${LOCAL}`, `-nodeip=${nodeAddress}`]);

    // As the portmap plugin writes them.
    await shell(
      lone,
      `iptables-nft -t nat -N CNI-HOSTPORT-DNAT; iptables-nft -t nat -N CNI-DN-1
       iptables-nft -t nat -A CNI-DN-1 -p udp --dport 53 -j DNAT --to-destination ${owner.addresses[0]}:53
       iptables-nft -t nat -A CNI-HOSTPORT-DNAT -p udp -m multiport --dports 123,53 -j CNI-DN-1
       iptables-nft -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT`,
    );
    await expect.poll(() => outsiders(HASTY), { interval: 500 }).toEqual(['192.0.2.3', '192.0.2.3']);
    expect(await outsiders({ tcp: true })).toEqual(['node', 'ECONNREFUSED']);
    expect(await whoAnswers(lone.pod, LOCAL)).toBe('node');

    await shell(lone, 'iptables-nft -t nat -F CNI-HOSTPORT-DNAT');
    await expect
      .poll(() => lone.node.rules())
      .toContain(`-A TRUENAME-IN -d ${nodeAddress}/32 -p udp -m udp --dport 53 -m recent`);
    expect(await outsiders()).toEqual(['node', 'ECONNREFUSED']);
  });

  it("give way to CRI-O's host ports and to a range, but not to those of another port or address", async () => {
    const lone = await LoneNode.create();
    const [own] = lone.node.addresses;
    const owner = await lone.node.addPod();
    const [to] = owner.addresses;
    await startUpstreamIn(owner.namespace, to, answering('192.0.2.3'));
    const chains = (port: number, match = '') =>
      [
        '-N KUBE-HOSTPORTS',
        '-N KUBE-HP-1',
        `-A KUBE-HP-1 ${match} -p udp -j DNAT --to-destination ${to}:53`,
        `-A KUBE-HOSTPORTS -p udp --dport ${port} -j KUBE-HP-1`,
        '-A PREROUTING -m addrtype --dst-type LOCAL -j KUBE-HOSTPORTS',
      ]
        .map((command) => `iptables-nft -t nat ${command}`)
        .join('; ');
    const maps = (map: string, key: string) => `echo 'table ip crio-hostports {
      map hostports { type inet_proto . inet_service : ipv4_addr . inet_service; }
      map hostipports { type ipv4_addr . inet_proto . inet_service : ipv4_addr . inet_service; }
      chain prerouting {
        type nat hook prerouting priority -100
        dnat ip addr . port to ip daddr . meta l4proto . th dport map @hostipports
        fib daddr type local dnat ip addr . port to meta l4proto . th dport map @hostports
      }
    }
    add element ip crio-hostports ${map} { ${key} : ${to} . 53 }' | nft -f -`;
    const cases = [
      [chains(53), '192.0.2.3'],
      [`${chains(53)}; nft insert rule ip nat PREROUTING meta hour 00:00 ct label 1 counter`, '192.0.2.3'],
      [chains(5353), 'node'],
      [chains(53, '-d 10.0.0.99'), 'node'],
      [chains(53, `! -d ${own}`), 'node'],
      [`iptables-nft -t nat -A PREROUTING -d ${own} -p udp --dport 50:60 -j DNAT --to ${to}`, '192.0.2.3'],
      [maps('hostports', 'udp . 53'), '192.0.2.3'],
      [maps('hostipports', `${own} . udp . 53`), '192.0.2.3'],
      [maps('hostipports', '10.0.0.99 . udp . 53'), 'node'],
      [maps('hostports', 'udp . 5353'), 'node'],
    ] as const;
    for (const [script, answerer] of cases) {
      await shell(lone, `nft flush ruleset; ${script}`);
      const server = await lone.start([`-localip=${LOCAL}`, `-nodeip=${own}`]);
      expect(await whoAnswers(lone.site.router, own), script).toBe(answerer);
      await server.stop('SIGKILL');
    }
  }, 120_000);

  it("give way to a host port that takes a family's only address, also once the server is killed", async () => {
    const lone = await LoneNode.create();
    const [, own] = lone.node.addresses;
    const owner = await lone.node.addPod();
    const [, to] = owner.addresses;
    await startUpstreamIn(owner.namespace, to, answering('192.0.2.3'));
    const server = await lone.start(['-syncinterval=200ms', `-localip=${LOCAL}`]);
    await shell(lone, `ip6tables-nft -t nat -A PREROUTING -d ${own} -p udp --dport 53 -j DNAT --to ${to}`);
    await expect.poll(() => whoAnswers(lone.pod, own, HASTY)).toBe('192.0.2.3');
    await server.stop('SIGKILL');
    expect(await whoAnswers(lone.pod, own)).toBe('192.0.2.3');
    expect(await whoAnswers(lone.pod, LOCAL)).toBe('central');
    expect(server.output).not.toMatch(/ERROR|may fail/);
  });

  it("have a fallback where nft crashes on another program's table of host ports", async () => {
    const lone = await LoneNode.create();
    const programs = scratchDirectory();
    const script = `#!/bin/sh\ncase "$*" in *hostport*) kill -SEGV $$;; esac\nexec ${programPath('nft')} "$@"`;
    writeFileSync(join(programs, 'nft'), script, { mode: 0o755 });
    const server = await lone.start([], { env: { PATH: `${programs}:${process.env.PATH}` } });
    await server.stop('SIGKILL');
    expect(await lone.answerers(lone.pod)).toEqual(['central']);
    expect(server.output).not.toContain('ERROR');
  });

  it('are not taken for damaged when nft is ended before it has listed them', async () => {
    const lone = await LoneNode.create();
    const programs = scratchDirectory();
    const script = `#!/bin/sh\n[ ! -e ${programs}/cut ] || kill -KILL $$\nexec ${programPath('nft')} "$@"`;
    writeFileSync(join(programs, 'nft'), script, { mode: 0o755 });
    const server = await lone.start(['-syncinterval=100ms', `-localip=${LOCAL}`, '-nodeip='], {
      env: { PATH: `${programs}:${process.env.PATH}` },
    });
    writeFileSync(join(programs, 'cut'), '');
    await expect
      .poll(() => server.output.match(/cannot list the table truename/g)?.length)
      .toBeGreaterThan(1);
    expect(server.output).not.toMatch(/something changed|no central server/);
  });

  it('are all removed where nft crashes unless it reads our table alone', async () => {
    const lone = await LoneNode.create();
    const programs = scratchDirectory();
    const script = `#!/bin/sh
      input=$(cat)
      printf '%s\\n' "$*" "$input" | grep -q 'list table' || kill -SEGV $$
      printf '%s\\n' "$input" | ${programPath('nft')} "$@"`;
    writeFileSync(join(programs, 'nft'), script, { mode: 0o755 });
    // Nothing replies there, so no fallback is left.
    const server = await lone.start([`-localip=${LOCAL}`, '-nodeip=', '-fallback=192.0.2.9'], {
      env: { PATH: `${programs}:${process.env.PATH}` },
    });
    expect(await shell(lone, 'nft list tables')).toContain('truename');
    await server.stop('SIGTERM');
    expect(await shell(lone, 'nft list tables')).not.toContain('truename');
  });

  it('follow -dns.port', async () => {
    const lone = await LoneNode.create();
    const template = readFileSync(join(lone.directory, 'Corefile.base'), 'utf8');
    writeFileSync(join(lone.directory, 'Corefile.base'), template.replace('.:53', '.'));
    const server = await lone.start(['-dns.port=5300']);
    expect(await whoAnswers(lone.pod, LOCAL, { port: 5300 })).toBe('node');
    expect(await lone.node.allRules()).not.toMatch(/dport 53\b/);
    await server.stop('SIGKILL');
    expect(await whoAnswers(lone.pod, LOCAL, { port: 5300 })).toBe('central');
    expect(await whoAnswers(lone.pod, LOCAL)).toBe('ECONNREFUSED');
  });

  it("keep one jump in a chain that iptables cannot list, and remove all of the last release's", async () => {
    const lone = await LoneNode.create();
    await shell(
      lone,
      `iptables-nft -t nat -N TRUENAME-FALLBACK; iptables-nft -t raw -A PREROUTING -j RETURN
       for copy in 1 2 3; do iptables-nft -t nat -A PREROUTING -j TRUENAME-FALLBACK; done
       for table in raw nat; do nft add rule ip $table PREROUTING 'udp dport { 1, 2 } ct state new'; done`,
    );
    const server = await lone.start([
      '-syncinterval=100ms',
      `-localip=${LOCAL}`,
      '-nodeip=',
      '-iptables-backend=nft',
    ]);
    await shell(lone, 'ip link delete nodelocaldns');
    await expect.poll(() => server.output).toContain('something changed the interface');
    expect(server.output).not.toMatch(/ERROR|changed the IPv4/);
    expect((await lone.node.allRules()).match(/jump TRUENAME-(IN|FALLBACK)/g)).toEqual(
      Array(2).fill('jump TRUENAME-IN'),
    );
    await server.stop('SIGTERM');
    expect(await lone.node.allRules()).not.toContain('TRUENAME');
  });

  it('serve a Corefile that binds every address', async () => {
    const lone = await LoneNode.create();
    writeFileSync(join(lone.directory, 'Corefile.base'), '.:53 {\n whoami\n}');
    const server = await lone.start();
    expect(await lone.answerers(lone.pod)).toEqual(['NODATA']);
    expect(await lone.node.trackedQueries(lone.pod.addresses)).toEqual([]);
    await server.stop('SIGKILL');
    expect(await lone.answerers(lone.pod)).toEqual(['central']);
  });

  it('do without the socket match where the kernel refuses it, and count what fails', async () => {
    const lone = await LoneNode.create();
    const programs = scratchDirectory({
      'ip6tables-nft-restore': '#!/bin/sh\necho "no IPv6 here" >&2; exit 1',
    });
    const withoutSocket = `#!/bin/sh\nsed 's/-m socket/-m missing/' | ${programPath('iptables-nft-restore')} "$@"`;
    writeFileSync(join(programs, 'iptables-nft-restore'), withoutSocket, { mode: 0o755 });
    await shell(lone, `chmod +x ${programs}/*`);
    const server = await lone.start(['-iptables-backend=nft'], {
      env: { PATH: `${programs}:${process.env.PATH}` },
    });

    expect(await lone.answerers(lone.pod)).toEqual(['node']);
    expect(await lone.node.trackedQueries([lone.pod.addresses[0]])).toEqual([]);
    expect(server.output).toContain('the kernel has no "socket" match');
    expect(server.output).toContain('no IPv6 here');
    const page = await metrics(lone, 9353);
    expect(metricIn(page, 'coredns_nodecache_setup_errors_total', { errortype: 'iptables' })).toBeGreaterThan(
      0,
    );
    expect(page).toContain('coredns_nodecache_setup_errors_total{errortype="interface_add"} 0');
  });
});
