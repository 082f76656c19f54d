import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { outcomeOf } from '../lab/lookups.ts';
import { API_SERVICE_ADDRESS, NetworkNamespace } from '../lab/namespace.ts';
import { NAMESPACES } from '../lab/programs.ts';
import { RELAY_ADDRESS } from '../lab/relay.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';
import { createAuthority } from '../support/certificates.ts';
import { type Role, SAMPLE_ADDRESSES, startRole, workIn } from './sample-roles.ts';

const SAMPLE = join(import.meta.dirname, 'version-1');
const read = (name) => readFileSync(join(SAMPLE, name), 'utf8');
const SAVED_AT = Date.parse(read('saved-at').trim());
/** The relay had accepted it. */
const CLAIMS = { aud: 'truename', sub: 'system:serviceaccount:kube-system:node', exp: 4e9 };
const TOKEN = `none.${Buffer.from(JSON.stringify(CLAIMS)).toString('base64url')}.none`;

/** The type, the name, and what it must give. */
const ANSWERS = [
  ['A', 'web.shop.svc.cluster.local', '10.96.7.7'],
  ['PTR', '7.7.96.10.in-addr.arpa', 'web.shop.svc.cluster.local.'],
  ['A', 'first.job.shop.svc.cluster.local', '10.244.0.5'],
  ['AAAA', 'first.job.shop.svc.cluster.local', 'fd00::5'],
  ['A', 'unready.job.shop.svc.cluster.local', 'NXDOMAIN'],
  ['SRV', '_http._tcp.web.shop.svc.cluster.local', '0 100 80 web.shop.svc.cluster.local.'],
  ['CNAME', 'alias.shop.svc.cluster.local', 'web.shop.svc.cluster.local.'],
  ['A', '10-244-0-5.shop.pod.cluster.local', '10.244.0.5'],
  ['A', '10-244-0-6.shop.pod.cluster.local', 'NXDOMAIN'],
  ['A', 'ingress.example.com', '198.51.100.1'],
  ['A', 'route.example.com', '198.51.100.2'],
  ['A', 'balancer.shop.example.com', '198.51.100.3'],
  ['A', 'imported.test', '192.0.2.7'],
  ['A', 'outside.example.org', '192.0.2.1'],
];

/** A minute after the sample was saved, with no API server, no upstream, and Corefiles that cannot start. */
async function outage() {
  const broken = '. {\n forwrad\n}';
  const cwd = scratchDirectory({ Corefile: broken, 'Corefile.base': broken, token: TOKEN });
  cpSync(SAMPLE, cwd, { recursive: true });
  const namespace = await NetworkNamespace.create({ addresses: SAMPLE_ADDRESSES });
  namespace.mountAccount(read('api-ca.crt'), 'token');
  await namespace.addAddresses([API_SERVICE_ADDRESS]);
  await workIn(namespace, cwd);
  const shift = `const{now}=Date;Date.now=()=>now()+${SAVED_AT + 60_000 - Date.now()}`;
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${shift}` };
  return { cwd, start: (role: Role) => startRole(namespace, role, env) };
}

async function expectAnswers(server, wanted = ANSWERS) {
  const outcome = (name, type) => server.ask(name, type, { timeout: 3000 }).then(outcomeOf, String);
  const answers = () =>
    Promise.all(wanted.map(async ([type, name]) => [type, name, await outcome(name, type)]));
  await expect.poll(answers, { timeout: 30_000 }).toEqual(wanted);
  expect(server.process.output).not.toContain('starting without');
}

describeWith([...NAMESPACES, 'openssl'], 'state of format version 1', () => {
  it.each(['server', 'node'] as const)('lets a %s answer as it did', async (role) => {
    await expectAnswers((await outage()).start(role));
  });

  it('lets a relay answer, and fill a new node whose token it had accepted', async () => {
    const { cwd, start } = await outage();
    const authority = createAuthority();
    const { certFile, keyFile } = authority.issue([RELAY_ADDRESS]);
    const files = { 'relay-ca.crt': authority.certFile, 'tls.crt': certFile, 'tls.key': keyFile };
    for (const [name, source] of Object.entries(files)) cpSync(source, join(cwd, name));
    await expectAnswers(start('relay'));
    rmSync(join(cwd, 'node'), { recursive: true });
    writeFileSync(join(cwd, 'Corefile.base'), '. {\n bind {$BIND}\n forward . __PILLAR__CLUSTER__DNS__\n}');
    await expectAnswers(start('node'), ANSWERS.slice(0, 7));
  });
});
