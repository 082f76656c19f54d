import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { dirname, join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { listen } from '../../../test/lab/listening.ts';
import { scratchDirectory } from '../../../test/lab/resources.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { type Authority, type Certificate, createAuthority } from '../../../test/support/certificates.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { testRuntime } from '../../../test/support/test-runtime.ts';
import { loadAccess } from './access.ts';
import { openApiClient } from './api-client.ts';
import type { ApiSettings } from './settings.ts';

describeWith(['openssl'], 'credentials for the API server', () => {
  let authority: Authority;
  let person: Certificate;
  let server: string;
  const base64 = (text: string) => Buffer.from(text).toString('base64');

  beforeAll(async () => {
    authority = createAuthority();
    person = authority.issue([], '/CN=someone');
    const options = {
      ...authority.issue(['127.0.0.1', 'api.test']),
      ca: authority.cert,
      requestCert: true,
      rejectUnauthorized: false,
    };
    const mirror = createServer(options, ({ headers, socket, url }, response) => {
      const name = (socket as TLSSocket).getPeerCertificate().subject?.CN;
      const as =
        headers['impersonate-user'] && `${headers['impersonate-user']} in ${headers['impersonate-group']}`;
      response.end(JSON.stringify({ authorization: headers.authorization, name, url, as }));
    });
    server = `https://127.0.0.1:${await listen(mirror)}`;
  });

  function kubeconfig(user: string, cluster = 'certificate-authority: ca.pem', files = {}) {
    const text = `current-context: main
contexts:
- {name: main, context: {cluster: one, user: one}}
- {name: other, context: {cluster: two, user: two}}
clusters:
- {name: one, cluster: {server: "${server}", ${cluster}}}
- {name: two, cluster: {server: "${server}/behind/proxy/", certificate-authority: ca.pem}}
users:
- {name: one, user: {${user}}}
- {name: two, user: {token: second}}
`;
    return { file: join(scratchDirectory({ config: text, 'ca.pem': authority.cert, ...files }), 'config') };
  }

  async function connect(settings: ApiSettings, maxBytes = 1000) {
    const clock = new ManualClock();
    const client = await openApiClient(settings, testRuntime(clock));
    onTestFinished(() => client.close());
    const { signal } = new AbortController();
    return { clock, seen: () => client.json({ path: '/api', signal, patience: 1000, maxBytes }) };
  }

  const seenWith = async (settings: ApiSettings) => (await connect(settings)).seen();

  it('uses the current context or the one named, and keeps a path in the URL', async () => {
    const config = kubeconfig('token: first');
    expect(await seenWith({ kubeconfig: config })).toEqual({ authorization: 'Bearer first', url: '/api' });
    expect(await seenWith({ kubeconfig: { ...config, context: 'other' } })).toEqual({
      authorization: 'Bearer second',
      url: '/behind/proxy/api',
    });
  });

  it('acts as the user that the file says to impersonate', async () => {
    const config = kubeconfig('token: first, as: dns, as-groups: [one, two]');
    expect(await seenWith({ kubeconfig: config })).toMatchObject({ as: 'dns in one, two' });
  });

  it('presents a client certificate, from inline data, from files or from the tls option', async () => {
    const inline = `client-certificate-data: ${base64(person.cert)}, client-key-data: ${base64(person.key)}`;
    for (const settings of [
      { kubeconfig: kubeconfig(inline, `certificate-authority-data: ${base64(authority.cert)}`) },
      { kubeconfig: kubeconfig(`client-certificate: ${person.certFile}, client-key: ${person.keyFile}`) },
      { endpoint: server, tls: { cert: person.certFile, key: person.keyFile, ca: authority.certFile } },
    ]) {
      expect(await seenWith(settings)).toMatchObject({ name: 'someone' });
    }
  });

  it("checks the server's certificate unless told not to", async () => {
    const seenBy = (cluster: string) => seenWith({ kubeconfig: kubeconfig('', cluster) });
    await expect(seenBy('')).rejects.toThrow(/certificate/);
    await expect(seenBy('certificate-authority: ca.pem, tls-server-name: wrong.test')).rejects.toThrow(
      /wrong.test/,
    );
    expect(await seenBy('certificate-authority: ca.pem, tls-server-name: api.test')).toEqual({ url: '/api' });
    expect(await seenBy('insecure-skip-tls-verify: true')).toEqual({ url: '/api' });
  });

  it('reads a token file again before the old token can expire', async () => {
    const config = kubeconfig('tokenFile: token', undefined, { token: '\ufeffold\r\n' });
    const { clock, seen } = await connect({ kubeconfig: config });
    expect(await seen()).toMatchObject({ authorization: 'Bearer old' });
    writeFileSync(join(dirname(config.file), 'token'), 'new');
    await clock.advance(60_000);
    expect(await seen()).toMatchObject({ authorization: 'Bearer new' });
  });

  it('follows a token inside the kubeconfig, but takes none that is meant for another server', async () => {
    const config = kubeconfig('token: old');
    const { clock, seen } = await connect({ kubeconfig: config });
    const original = readFileSync(config.file, 'utf8');
    for (const text of [
      original.replace('token: old', 'token: new'),
      original.replace('current-context: main', 'current-context: other'),
      '',
    ]) {
      writeFileSync(config.file, text);
      await clock.advance(60_000);
      expect(await seen()).toEqual({ authorization: 'Bearer new', url: '/api' });
    }
  });

  it('gives up on a connection that never opens, however patient the call', async () => {
    const mute = createTcpServer((socket) => socket.resume());
    const clock = new ManualClock();
    const endpoint = `https://127.0.0.1:${await listen(mute)}`;
    const client = await openApiClient({ endpoint }, testRuntime(clock));
    onTestFinished(() => client.close());
    const { signal } = new AbortController();
    const failure = client.json({ path: '/api', signal, patience: 80_000, maxBytes: 1 }).catch(String);
    await once(mute, 'connection');
    await clock.advance(5000);
    expect(await failure).toContain('no reply within 5 s');
  });

  it('runs an exec plugin, and again only when its token has expired', async () => {
    const log = join(scratchDirectory({ log: '' }), 'log');
    const script = `fs.appendFileSync('${log}', JSON.parse(process.env.KUBERNETES_EXEC_INFO).kind + ' ');
      console.log(JSON.stringify({ status: { token: process.env.WHO, expirationTimestamp: '2030-01-01T01:00:00Z' } }))`;
    const exec = { command: process.execPath, args: ['-e', script], env: [{ name: 'WHO', value: 'plugin' }] };
    const { clock, seen } = await connect({ kubeconfig: kubeconfig(`exec: ${JSON.stringify(exec)}`) });
    expect(await seen()).toMatchObject({ authorization: 'Bearer plugin' });
    await clock.advance(3_000_000);
    await seen();
    expect(readFileSync(log, 'utf8')).toBe('ExecCredential ');
    await clock.advance(700_000);
    await seen();
    expect(readFileSync(log, 'utf8')).toBe('ExecCredential ExecCredential ');
    await expect(seenWith({ kubeconfig: kubeconfig('exec: {command: ./absent}') })).rejects.toThrow(
      'the exec plugin ./absent gave no credentials: it is not installed',
    );
  });

  it('gives up on a reply that is too large', async () => {
    const { seen } = await connect({ kubeconfig: kubeconfig('') }, 5);
    await expect(seen()).rejects.toThrow('more than 5 bytes');
  });

  it.each([
    ['auth-provider: {name: oidc}', 'auth-provider is not supported'],
    ['client-key: ca.pem', 'must be given together'],
    ['client-key-data: AAAA', 'client-key-data is not PEM'],
    ['tokenFile: absent', 'absent: no such file'],
    ['token: two words', 'must hold one token'],
    ['exec: {command: x, interactiveMode: Always}', 'wants a terminal'],
    ['token: [secret', /^(?!.*secret).*line 9/s],
  ])('refuses a user with %s', async (user, message) => {
    await expect(loadAccess({ kubeconfig: kubeconfig(user) })).rejects.toThrow(message);
  });

  it('names the contexts that there are, and says when it is not in a pod', async () => {
    await expect(loadAccess({ kubeconfig: { ...kubeconfig(''), context: 'x' } })).rejects.toThrow(
      'there is no context "x"; it has "main", "other"',
    );
    vi.stubEnv('KUBERNETES_SERVICE_HOST', '');
    onTestFinished(() => void vi.unstubAllEnvs());
    await expect(loadAccess({})).rejects.toThrow('this is not a pod');
  });
});
