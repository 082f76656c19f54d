import { beforeAll, expect, it } from 'vitest';
import { Child } from '../../../test/lab/child.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { type Authority, type Certificate, createAuthority } from '../../../test/support/certificates.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';

const block = (mode, paths = 'cert.pem key.pem ca.pem') =>
  `tls://.:{$PORT} {\ntls ${paths} {\nclient_auth ${mode}\n}\nlocal\n}`;

describeWith(['openssl', 'kdig'], 'tls', () => {
  let authority: Authority;
  let known: Certificate;
  let untrusted: Certificate;
  let files: Record<string, string>;
  beforeAll(() => {
    authority = createAuthority('private');
    known = authority.issue(['client.example.org']);
    // kdig shows a certificate only if its issuer has a name that the server asks for.
    untrusted = createAuthority('private').issue(['client.example.org']);
    const { cert, key } = authority.issue(['dns.example.org']);
    files = { 'cert.pem': cert, 'key.pem': key, 'ca.pem': authority.cert };
  });

  async function isServed({ port }, client, hostName = 'dns.example.org') {
    const identity = client ? [`+tls-certfile=${client.certFile}`, `+tls-keyfile=${client.keyFile}`] : [];
    const trust = [`+tls-ca=${authority.certFile}`, `+tls-hostname=${hostName}`];
    const question = ['@127.0.0.1', '-p', `${port}`, '+short', '+retry=0', '+timeout=20', 'localhost'];
    const { stdout } = await new Child(['kdig', ...question, ...trust, ...identity]).exited;
    return stdout.trim() === '127.0.0.1';
  }

  it.each([
    ['nocert', [true, true, true]],
    ['request', [true, true, true]],
    ['require', [false, true, true]],
    ['verify_if_given', [true, false, true]],
    ['require_and_verify', [false, false, true]],
  ])(
    'with client_auth %s, serves clients without, with an unknown and with a known certificate: %j',
    async (mode, served) => {
      const server = await startServer(block(mode), { files });
      expect(
        await Promise.all([undefined, untrusted, known].map((client) => isServed(server, client))),
      ).toEqual(served);
    },
  );

  it('takes a renewed certificate on a reload, and keeps the old one if the new is broken', async () => {
    const server = await startServer(block('nocert'), { files });
    const renewed = authority.issue(['new.example.org']);
    server.writeFile('cert.pem', renewed.cert);
    expect(await server.reload(block('nocert'))).toBe(false);
    expect([await isServed(server), await isServed(server, undefined, 'new.example.org')]).toEqual([
      true,
      false,
    ]);
    server.writeFile('key.pem', renewed.key);
    expect(await server.reload(block('nocert'))).toBe(true);
    expect([await isServed(server), await isServed(server, undefined, 'new.example.org')]).toEqual([
      false,
      true,
    ]);
  });

  it('reads files with CRLF and a byte order mark', async () => {
    const saved = Object.entries(files).map(([name, text]) => [
      name,
      `\ufeff${text.trim().replaceAll('\n', '\r\n')}`,
    ]);
    expect(
      await isServed(
        await startServer(block('require_and_verify'), { files: Object.fromEntries(saved) }),
        known,
      ),
    ).toBe(true);
  });

  it.each([
    ['absent.pem key.pem', 'cannot read absent.pem: no such file'],
    ['key.pem cert.pem', 'key.pem holds no certificate'],
    ['ca.pem key.pem', 'key.pem is not the key of ca.pem'],
    ['cert.pem key.pem key.pem', 'key.pem holds no certificate'],
    ['cert.pem', 'too few arguments'],
  ])('refuses the files %s', async (paths, problem) => {
    expect((await checkCorefile(block('nocert', paths), { files })).errors).toContainEqual(
      expect.stringContaining(problem),
    );
  });

  it.each([
    ['. {\ntls cert.pem key.pem\nlocal\n}', 'nothing is encrypted'],
    [block('require_and_verify', 'cert.pem key.pem'), 'any public authority'],
  ])('warns of %j', async (corefile, warning) => {
    expect((await checkCorefile(corefile, { files })).warnings).toEqual([expect.stringContaining(warning)]);
  });

  it('answers the same with the answer table on and off', async () => {
    expect(
      await expectSameWithTableOnAndOff('. {\ntls cert.pem key.pem\nlocal\n}', {
        names: ['localhost'],
        files,
      }),
    ).toBeGreaterThan(0);
  });
});
