import { expect, onTestFinished, test, vi } from 'vitest';
import { ask, dataOf, rcodeOf } from '../../test/support/dns-client.ts';
import { type Plugin, startServer } from '../index.ts';

const pluginOf = (setup: Plugin['setup']): Plugin[] => [{ name: 'mine', before: 'hosts', setup }];

async function serve(lines: string, setup: Plugin['setup']) {
  const logged: string[] = [];
  const corefile = `. {\n bind 127.0.0.1\n errors\n hosts /dev/null {\n 10.0.0.1 host.test\n }\n ${lines}\n}`;
  const server = await startServer({ corefile, plugins: pluginOf(setup), log: (line) => logged.push(line) });
  onTestFinished(() => server.close());
  return {
    server,
    logged,
    ask: (name: string, options?: object) =>
      ask({ host: '127.0.0.1', port: server.port }, name, 'A', options),
  };
}

test('a plugin sees every query, line by line, and passes on what it does not answer', async () => {
  const seen: unknown[] = [];
  const { ask } = await serve(
    'mine a.test. 10.0.0.2\n mine a.test. 10.0.0.3',
    ([own, address]) =>
      async (question) => {
        seen.push(question);
        return question.name === own ? { answer: [`${own} 5 A ${address}`] } : undefined;
      },
  );
  for (const tcp of [false, false, true]) {
    expect(dataOf((await ask('A.test', { tcp, from: '127.0.0.7' })).answer)).toEqual(['10.0.0.2']);
  }
  expect(seen).toEqual(new Array(3).fill({ name: 'a.test.', type: 'A', client: '127.0.0.7' }));
  expect(dataOf((await ask('host.test')).answer)).toEqual(['10.0.0.1']);
});

test.each([
  ['throws', () => JSON.parse('{'), /JSON/],
  ['rejects', () => Promise.reject(new Error('no database')), /no database/],
  ['gives a bad record', () => ({ answer: ['a.test. A nonsense'] }), /nonsense/],
  ['gives a bad rcode', async () => ({ rcode: 'FINE' }), /"FINE" is not an rcode/],
])('a plugin that %s fails that query alone', async (_, resolve, cause) => {
  const { ask, logged } = await serve(
    'mine',
    () => (question) => (question.name === 'a.test.' ? resolve() : undefined),
  );
  expect(rcodeOf(await ask('a.test'))).toBe('SERVFAIL');
  expect(logged).toContainEqual(expect.stringMatching(cause));
  expect(rcodeOf(await ask('host.test'))).toBe('NOERROR');
});

test('a plugin that never answers is given up, and shutting down waits for that', async () => {
  const resolve = vi.fn(() => new Promise<undefined>(() => {}));
  const { ask, server } = await serve('mine', () => resolve);
  const reply = ask('a.test');
  await expect.poll(() => resolve).toHaveBeenCalled();
  await server.shutDown();
  expect(rcodeOf(await reply)).toBe('SERVFAIL');
});

test('bad options, a bad line and a taken port are refused with their cause', async () => {
  const refuse = () => {
    throw new Error('it needs a zone');
  };
  await expect(startServer({ corefile: '. {\n mine\n}', plugins: pluginOf(refuse) })).rejects.toThrow(
    /Corefile:2: mine: it needs a zone/,
  );
  await expect(startServer({})).rejects.toThrow(/text of a Corefile/);
  await expect(startServer({ corefile: '', port: 70_000 })).rejects.toThrow(/70000/);
  const { port } = (await serve('mine', () => () => undefined)).server;
  await expect(startServer({ corefile: '. {\n bind 127.0.0.1\n whoami\n}', port })).rejects.toThrow(
    /already in use/,
  );
});
