import { get } from 'node:https';
import { describe, expect, it } from 'vitest';
import { run } from '../../../test/lab/child.ts';
import { COREDNS, CURRENT_COREDNS, DnsServer, TRUENAME } from '../../../test/lab/dns-server.ts';
import { httpRequest } from '../../../test/lab/http.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { createAuthority } from '../../../test/support/certificates.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { startServer } from '../../../test/support/test-server.ts';

describe('prometheus', () => {
  it('counts hits, misses and unrouted queries under closed labels, across a reload', async () => {
    const port = await freePort();
    const corefile = (extra) =>
      `example {\nprometheus localhost:${port}\n${extra}\nhosts /dev/null {\n192.0.2.1 a.example\n}\n}`;
    const server = await startServer(corefile('errors'));
    await server.ask('a.example');
    await server.ask('a.example');
    await server.reload(corefile(''));
    await server.ask('a.example', 'A', { dnssecOk: true });
    await server.ask('a.example', 4242, { tcp: true });
    await server.ask('elsewhere');
    const page = (await httpRequest(`http://127.0.0.1:${port}/metrics`)).body.replaceAll(
      `server="dns://:${server.port}",`,
      '',
    );
    expect(page.match(/^coredns_(dns_\w+_total|plugin_enabled).*/gm)).toEqual([
      'coredns_dns_do_requests_total{view="",zone="example."} 1',
      'coredns_dns_requests_total{family="1",proto="udp",type="A",view="",zone="example."} 3',
      'coredns_dns_requests_total{family="1",proto="tcp",type="other",view="",zone="example."} 1',
      'coredns_dns_requests_total{family="1",proto="udp",type="A",view="",zone="dropped"} 1',
      'coredns_dns_responses_total{plugin="hosts",rcode="NOERROR",view="",zone="example."} 4',
      'coredns_dns_responses_total{plugin="",rcode="REFUSED",view="",zone="dropped"} 1',
      'coredns_plugin_enabled{name="prometheus",view="",zone="example."} 1',
      'coredns_plugin_enabled{name="hosts",view="",zone="example."} 1',
    ]);
  });

  it('serves DNS, and no page, if the web configuration restricts it in a way that is not built', async () => {
    const [files, port] = [{ web: 'basic_auth_users: {a: b}\n' }, await freePort()];
    const server = await startServer(`. {\nprometheus localhost:${port} {\ntls web\n}\nlocal\n}`, { files });
    expect((await server.ask('localhost')).answer).toHaveLength(1);
    expect(server.runtime.logLines.join()).toMatch(/"basic_auth_users" in .* is not built/);
    await expect(httpRequest(`http://127.0.0.1:${port}/metrics`)).rejects.toThrow('ECONNREFUSED');
  });
});

describeWith(['openssl'], 'prometheus with tls', () => {
  it('serves only clients with a certificate from the authority', async () => {
    const [authority, port] = [createAuthority(), await freePort()];
    const own = authority.issue(['127.0.0.1']);
    const settings = { cert_file: own.certFile, key_file: own.keyFile, client_ca_file: authority.certFile };
    const web = JSON.stringify({
      tls_server_config: { ...settings, client_auth_type: 'RequireAndVerifyClientCert' },
    });
    await startServer(`. {\nprometheus 127.0.0.1:${port} {\ntls web\n}\n}`, { files: { web } });
    const scrape = (identity) =>
      new Promise((resolve) => {
        const options = { ca: authority.cert, agent: false, ...identity };
        get(`https://127.0.0.1:${port}/metrics`, options, (reply) => resolve(reply.resume().statusCode)).on(
          'error',
          () => resolve('refused'),
        );
      });
    expect([await scrape(own), await scrape({})]).toEqual([200, 'refused']);
  });
});

describeWith(['coredns', 'promtool'], 'the metrics page', () => {
  it("satisfies promtool, and has CoreDNS's names, labels and buckets", async () => {
    const upstream = await startUpstream(answering());
    const corefile = (options) =>
      `. {\nbind 127.0.0.1\nprometheus {$METRICS} ${options}\ncache 30\nforward . 127.0.0.1:${upstream.port}\n}`;
    const pages = [];
    for (const [command, options] of [
      [COREDNS, ''],
      [TRUENAME, '{\nruntime_metrics\n}'],
    ]) {
      const server = await DnsServer.start(corefile(options), { command });
      for (const name of ['a', 'a', 'b']) await server.ask(name, 'A', { tcp: true, dnssecOk: true });
      pages.push((await server.probe('metrics')).body);
    }
    await run(['promtool', 'check', 'metrics'], { input: pages[1] });

    const [theirs, ours] = pages.map((page) =>
      [...page.matchAll(/^(coredns_\w+)(?:\{(.*)\})? /gm)].map(([, name, labels = '']) => ({
        name,
        labels: labels.match(/le="[^"]*"|\w+(?==")/g) ?? [],
      })),
    );
    const lacking = theirs.filter(
      (one) =>
        !ours.some(
          ({ name, labels }) => name === one.name && one.labels.every((label) => labels.includes(label)),
        ),
    );
    // Later versions of CoreDNS export these only when their directive is used, or not at all.
    expect(lacking.filter(({ name }) => !/^coredns_(health|hosts|local)_|sockets_open/.test(name))).toEqual(
      [],
    );
    expect(theirs.length).toBeGreaterThan(80);
  });
});

describeWith(CURRENT_COREDNS, 'the metrics of the process', () => {
  it("include each of CoreDNS's", async () => {
    const pages = [];
    for (const command of [CURRENT_COREDNS, TRUENAME]) {
      const server = await DnsServer.start('. {\nbind 127.0.0.1\nprometheus {$METRICS}\n}', { command });
      pages.push((await server.probe('metrics')).body.match(/^process_\w+(?= \d)/gm));
    }
    expect(pages[0]).toContain('process_virtual_memory_bytes');
    expect(pages[1]).toEqual(expect.arrayContaining(pages[0]));
  });
});
