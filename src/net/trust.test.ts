import { createServer } from 'node:https';
import { expect, it, onTestFinished } from 'vitest';
import { listen } from '../../test/lab/listening.ts';
import { describeWith } from '../../test/lab/suite.ts';
import { type Certificate, createAuthority } from '../../test/support/certificates.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { codeOf } from '../base/errors.ts';
import { HttpClient } from './http-client.ts';

/** `trusted`, or why the first request failed. */
async function verdict(served: Certificate, bundle: readonly { cert: string }[], host = '127.0.0.1') {
  const port = await listen(
    createServer(served, (_, response) => response.end()),
    host,
  );
  const access = {
    server: new URL(`https://${host.includes(':') ? `[${host}]` : host}:${port}`),
    credentials: () => ({ ca: bundle.map(({ cert }) => cert).join('') }),
  };
  const client = await HttpClient.open(access, testRuntime());
  onTestFinished(() => client.close());
  const call = { path: '/', signal: new AbortController().signal, patience: 30_000, maxBytes: 1 };
  return client.stream(call, () => {}).then(() => 'trusted', codeOf);
}

describeWith(['openssl'], "the client's trust", () => {
  it("rests on any certificate of the bundle: a root, an intermediate or the server's own", async () => {
    const root = createAuthority();
    const [intermediate, sibling] = ['one', 'two'].map((title) => createAuthority(title, { issuer: root }));
    const served = intermediate.issue(['127.0.0.1']);
    expect(await verdict(served, [intermediate])).toBe('trusted');
    expect(await verdict(served, [served])).toBe('trusted');
    expect(await verdict({ ...served, cert: served.cert + intermediate.cert }, [root])).toBe('trusted');
    expect(await verdict(served, [sibling])).toMatch(/^UNABLE_TO_/);
  });

  it('covers every authority of one name, in either order, and no other of that name', async () => {
    const [older, stranger] = [0, 1].map(() => createAuthority('kubernetes', { keyIdentifiers: false }));
    const newer = createAuthority('kubernetes');
    for (const bundle of [
      [older, newer],
      [newer, older],
    ]) {
      for (const issuer of bundle) expect(await verdict(issuer.issue(['127.0.0.1']), bundle)).toBe('trusted');
      expect(await verdict(stranger.issue(['127.0.0.1']), bundle)).toBe('CERT_SIGNATURE_FAILURE');
    }
  });

  it('skips a damaged certificate', async () => {
    const authority = createAuthority();
    const damaged = { cert: '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n' };
    expect(await verdict(authority.issue(['127.0.0.1']), [damaged, authority])).toBe('trusted');
  });

  it('matches an IPv6 address, and no other', async () => {
    const authority = createAuthority();
    expect(await verdict(authority.issue(['::1']), [authority], '::1')).toBe('trusted');
    expect(await verdict(authority.issue(['::2']), [authority], '::1')).toBe('ERR_TLS_CERT_ALTNAME_INVALID');
  });
});
