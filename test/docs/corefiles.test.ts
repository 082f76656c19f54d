import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it } from 'vitest';
import { CHAIN_ORDER } from '../../src/chain/order.ts';
import { IGNORED_DIRECTIVES, REFUSED_DIRECTIVES } from '../../src/server/directives.ts';
import { writeKubeconfig } from '../lab/api-access.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { NetworkNamespace } from '../lab/namespace.ts';
import { CONTROL_PLANE, NAMESPACES } from '../lab/programs.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { createAuthority } from '../support/certificates.ts';
import { PAGES } from './pages.ts';

/** A page's Corefiles are its `corefile` fences. A fence with `file=PATH` gives a file that they read. */
function examplesOf(page) {
  const fences = [...readFileSync(page, 'utf8').matchAll(/^```(.*)\n([\s\S]*?)^```$/gm)];
  const files = Object.fromEntries(
    fences.flatMap(([, info, text]) => (info.includes('file=') ? [[info.split('file=')[1], text]] : [])),
  );
  return fences
    .filter(([, info]) => info === 'corefile')
    .map(([, , corefile], index) => [page, index + 1, corefile, files]);
}

describe('the manual', () => {
  it.each(CHAIN_ORDER)('has a page with an example of %s', (name) => {
    const corefiles = examplesOf(`src/plugins/${name}/README.md`).map(([, , corefile]) => corefile);
    expect(corefiles.join('\n')).toMatch(new RegExp(`^\\s*${name}\\b`, 'm'));
  });

  it('gives the true status of every directive', () => {
    const rows = [
      ...readFileSync('docs/directives.md', 'utf8').matchAll(/^\| (.*`.*) \| (built|ignored|refused) +\|/gm),
    ];
    const listed = (status) =>
      rows
        .filter((row) => row[2] === status)
        .flatMap(([, names]) => names.match(/(?<=`)\w+(?=`)/g))
        .sort();
    expect(listed('built')).toEqual([...CHAIN_ORDER, 'import'].sort());
    const unbuilt = (names) =>
      Object.keys(names)
        .filter((name) => !CHAIN_ORDER.includes(name))
        .sort();
    expect(listed('ignored')).toEqual(unbuilt(IGNORED_DIRECTIVES));
    expect(listed('refused')).toEqual(unbuilt(REFUSED_DIRECTIVES));
  });
});

describeWith([...CONTROL_PLANE, ...NAMESPACES], "the manual's Corefiles", () => {
  let namespace;
  let given;

  beforeAll(async () => {
    const { dns } = await sharedCluster();
    const authority = createAuthority();
    const { cert, key } = authority.issue(['dns.example.org']);
    namespace = await NetworkNamespace.create({
      resolvConf: 'nameserver 192.0.2.53\nsearch shop.svc.cluster.local svc.cluster.local cluster.local\n',
      addresses: ['169.254.20.10', '10.96.0.10'],
    });
    await namespace.joinCluster(dns);
    await namespace.forwardTcp('127.0.0.1', dns.port, dns.port);
    given = {
      'cert.pem': cert,
      'key.pem': key,
      'ca.pem': authority.cert,
      kubeconfig: readFileSync(writeKubeconfig(dns), 'utf8'),
    };
  });

  it.each(PAGES.flatMap(examplesOf))('%s, example %i, starts', async (_page, _index, corefile, files) => {
    const { process: child } = await DnsServer.launch(corefile, {
      command: TRUENAME,
      namespace,
      files: { ...given, ...files },
    });
    await child.waitFor('banner', () => /^truename-/m.test(child.output));
    expect(child.output).not.toMatch(/\[(ERROR|FATAL)\]/);
  });
});
