import { join } from 'node:path';
import { expect, it } from 'vitest';
import { writeKubeconfig } from '../lab/api-access.ts';
import { service } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { doctor } from './diagnosis.ts';

/** A semicolon stands for the end of a line. */
async function complaintsAbout(corefile: string, ...flags: string[]) {
  const directory = scratchDirectory({ Corefile: corefile.replaceAll(';', '\n') });
  const { complaints } = await doctor(['--conf', join(directory, 'Corefile'), ...flags]);
  return complaints.map((text) => text.replace(`${directory}/`, ''));
}

const matching = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

describeWith([], "truename doctor, on a Corefile's lines", () => {
  it('points out the rewrite and hosts lines that objects could replace, and no others', async () => {
    const corefile = String.raw`. {
      rewrite name shop.example.com nginx.ingress.svc.cluster.local
      rewrite stop {;name regex (.*)\.apps\.example\.com\.$ nginx.ingress.svc.cluster.local;answer auto;}
      rewrite name old.shop.svc.cluster.local web.shop.svc.cluster.local
      rewrite name suffix .corp.test .shop.svc.cluster.local answer auto
      rewrite name a.example.com b.example.net
      hosts {;10.96.0.7 git.example.com;0.0.0.0 ads.example.net;192.168.49.1 host.minikube.internal;fallthrough;}
    }`;
    expect(await complaintsAbout(corefile, '--offline')).toEqual(
      matching(
        /^Corefile:2: "rewrite" sends shop.example.com to the Service ingress\/nginx > add "k8s_gateway/,
        /^Corefile:3: .*coredns.io\/hostname: \*\.apps\.example\.com on/,
        /"hosts" pins git.example.com to 10.96.0.7 > if that is the address of a Service/,
      ),
    );
  });

  it('finds NXDOMAIN to AAAA for names that exist, and leaves consistent templates alone', async () => {
    const [made, denied] = ['{;answer "{{ .Name }} 5 IN A 192.0.2.1";}', '{;rcode NXDOMAIN;}'];
    const corefile = `a.test {;template ANY AAAA ${denied};}
      b.test {;template IN A ${made};template ANY ANY ${denied};}
      c.test {;template IN A ${made};forward . 127.0.0.1:5300;}
      d.test {;template IN A ${made};template IN AAAA;forward . 127.0.0.1:5300;}
      e.test {;template IN A ${denied};template IN AAAA ${denied};}`;
    expect(await complaintsAbout(corefile, '--offline')).toEqual(
      matching(
        /in a\.test\. that exist.*rcode NOERROR/,
        /NXDOMAIN to AAAA from line 10/,
        /unless the upstream has them/,
      ),
    );
  });
});

describeWith(CONTROL_PLANE, 'truename doctor, with the API server', () => {
  it('names the Service behind a hosts entry, and the API that k8s_gateway lacks', async () => {
    const cluster = await sharedCluster();
    const namespace = await cluster.newNamespace();
    const { clusterIP } = (await cluster.api.create(service(namespace, 'git'))).spec;
    const corefile = `. {
      hosts {;${clusterIP} git.example.com;192.0.2.1 printer.example.com;fallthrough;}
      k8s_gateway example.com {;resources Ingress DNSEndpoint;}
    }`;
    const complaints = await complaintsAbout(corefile, '--kubeconfig', writeKubeconfig(cluster.admin));
    expect(complaints.filter((text) => /hosts|cannot list/.test(text))).toEqual(
      matching(
        /install the API for dnsendpoints/,
        new RegExp(`git.example.com .* an address of the Service ${namespace}/git`),
      ),
    );
  });
});
