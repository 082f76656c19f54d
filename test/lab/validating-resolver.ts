import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Flag } from '../../src/wire/constants.ts';
import { ask } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';
import { Child, run } from './child.ts';
import type { Need } from './programs.ts';
import { scratchDirectory } from './resources.ts';

export const VALIDATING_RESOLVER: readonly Need[] = ['unbound', 'ldns-keygen', 'ldns-signzone'];

const ORIGIN = 'example.net.';
const SIGNED_ADDRESS = '192.0.2.99';
/** What `bogus` holds in place of the address that was signed. */
export const FORGED_ADDRESS = '192.0.2.66';

/** With RSA signatures, the chain from `www` fits 512 bytes only without them. */
const zoneText = (ttl: number): string => `$ORIGIN ${ORIGIN}
$TTL ${ttl}
@      SOA   ns hostmaster 1 7200 1800 86400 ${ttl}
@      NS    ns
ns     A     127.0.0.1
www    CNAME edge
edge   CNAME host
host   A     192.0.2.1
bogus  A     ${SIGNED_ADDRESS}
`;

/** It answers for the one zone from a file, refuses all else, and may send no query of its own. */
const unboundConfig = (port: number, anchor: string): string => `server:
  interface: 127.0.0.1@${port}
  do-ip6: no
  outgoing-interface: 127.0.0.1
  do-not-query-address: 0.0.0.0/0
  local-zone: "." refuse
  local-zone: "${ORIGIN}" transparent
  trust-anchor-file: "${anchor}"
  trust-anchor-signaling: no
  aggressive-nsec: no
  rrset-roundrobin: no
  username: ""
  chroot: ""
  directory: ""
  pidfile: ""
  use-syslog: no
auth-zone:
  name: "${ORIGIN}"
  zonefile: "zone.signed"
  for-downstream: no
  for-upstream: yes
`;

/**
 * Unbound, validating a freshly signed `example.net`: `www` leads through two aliases to 192.0.2.1, and
 * the signature of `bogus` is wrong. Gives its address as `forward` takes it.
 */
export async function startValidatingResolver(ttl = 300): Promise<string> {
  const cwd = scratchDirectory({ zone: zoneText(ttl) });
  const key = (await run(['ldns-keygen', '-k', '-a', 'RSASHA256', '-b', '2048', ORIGIN], { cwd })).trim();
  await run(['ldns-signzone', 'zone', key], { cwd });
  const signed = join(cwd, 'zone.signed');
  writeFileSync(signed, readFileSync(signed, 'utf8').replace(SIGNED_ADDRESS, FORGED_ADDRESS));

  const address = { host: '127.0.0.1', port: await freePort() };
  writeFileSync(join(cwd, 'unbound.conf'), unboundConfig(address.port, `${key}.key`));
  const unbound = new Child(['unbound', '-d', '-c', join(cwd, 'unbound.conf')], { cwd });
  await unbound.waitFor('validated answer', async () => {
    const reply = await ask(address, `www.${ORIGIN}`, 'A', { authenticData: true, tcp: true });
    return reply.flags & Flag.AD;
  });
  return `${address.host}:${address.port}`;
}
