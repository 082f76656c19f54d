import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { range } from '../../../test/lab/waiting.ts';
import { ask, dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { extendedErrorOf } from '../../../test/support/forwarding.ts';
import { forwardingBlock } from '../../../test/support/forwarding-server.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, denying, silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { testRuntime } from '../../../test/support/test-runtime.ts';
import { parseCorefile } from '../../corefile/parse.ts';
import { Server } from '../../server/server.ts';
import { StateDirectory } from '../../state/directory.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import { makeRecord, textData } from '../../wire/records.ts';
import { CACHE_INSPECTION } from './inspection.ts';
import { MAX_SAVED_BYTES, SAVES_PER_SECOND } from './saved-answers.ts';

const WWW = 'www.example.net';
const failing = () => ({ rcode: Rcode.SERVFAIL });

function temporaryDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'truename-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** One life of a server, which begins `at` so many milliseconds of wall time, with a monotonic clock of its own. */
async function live(corefile: string, { directory, port, pod = 'a', at = 0, listen = true }) {
  const clock = new ManualClock();
  clock.wallTime = () => Date.UTC(2030, 0, 1) + at + clock.now();
  const runtime = testRuntime(clock);
  const state = StateDirectory.open({ directory, server: 'dns', pod }, runtime);
  let text = corefile;
  const readCorefile = () => parseCorefile(text, 'Corefile', { defaultPort: port, environment: {} });
  const server = await Server.start({ runtime: { ...runtime, state }, readCorefile, listen });
  onTestFinished(() => server.close());
  const entries = () => server.provided(CACHE_INSPECTION).flatMap((cache) => [...cache.entries()]);
  return {
    server,
    clock,
    runtime,
    state,
    entries,
    names: () =>
      entries()
        .map(({ query }) => query.name)
        .sort(),
    reload(next: string): Promise<boolean> {
      text = next;
      return server.reload();
    },
    async outcome(name = WWW, type = 'A'): Promise<string> {
      const reply = await ask({ host: '127.0.0.1', port }, name, type);
      const [code] = extendedErrorOf(reply) ?? [];
      const ttl = (reply.answer[0] ?? reply.authority[0])?.ttl;
      return `${dataOf(reply.answer)[0] ?? rcodeOf(reply)}${ttl ? ` ttl ${ttl}` : ''}${code ? ` ede ${code}` : ''}`;
    },
    /** Leaves the files as they are now, whatever closing would write. */
    async kill(): Promise<void> {
      const files = readdirSync(state.path).map((name) => join(state.path, name));
      const contents = files.map((path) => readFileSync(path));
      await server.close();
      for (const [index, path] of files.entries()) writeFileSync(path, contents[index]);
    },
  };
}

async function firstLife(directives = 'cache 30') {
  const upstream = await startUpstream();
  const place = { directory: temporaryDirectory(), port: await freePort() };
  const corefile = forwardingBlock(directives, upstream);
  const first = await live(corefile, place);
  await first.state.save();
  const restart = async (changes = {}, text = corefile) => {
    await first.kill();
    return live(text, { ...place, ...changes });
  };
  return { upstream, first, restart, corefile, place };
}

it('answers and denials come back with the TTL that is left, and failures do not', async () => {
  const { upstream, first, restart } = await firstLife();
  await first.clock.advance(700_000);
  await first.outcome();
  upstream.script = denying;
  await first.outcome('gone.example.net');
  upstream.script = failing;
  await first.outcome('broken.example.net');
  await first.state.save();
  const second = await restart({ at: 703_000 });
  expect(second.names()).toEqual(['gone.example.net.', `${WWW}.`]);
  expect([await second.outcome(), await second.outcome('gone.example.net')]).toEqual([
    '192.0.2.1 ttl 27',
    'NXDOMAIN ttl 27',
  ]);
  expect(upstream.queriesFor(WWW)).toHaveLength(1);
});

it.each([
  ['that has expired meanwhile', { at: 60_000 }],
  ['of another pod', { pod: 'b' }],
  ['from before the clock was put back', { at: -600_000 }],
])('an answer %s only stands in for a silent upstream', async (_, changes) => {
  const { upstream, first, restart } = await firstLife();
  await first.outcome();
  await first.outcome('other.example.net');
  await first.state.save();
  const second = await restart(changes);
  upstream.script = answering('192.0.2.2');
  expect(await second.outcome('other.example.net')).toBe('192.0.2.2 ttl 30');
  upstream.script = silent;
  const waiting = second.outcome();
  await expect.poll(() => upstream.queriesFor(WWW).length).toBe(2);
  await second.clock.advance(1800);
  expect(await waiting).toBe('192.0.2.1 ttl 5 ede 3');
});

it('restarts do not lengthen the hour', async () => {
  const { first, restart, corefile, place } = await firstLife();
  await first.outcome();
  await first.state.save();
  const second = await restart({ at: 3_000_000, pod: 'b' });
  await second.server.close();
  const third = await live(corefile, { ...place, at: 3_629_000, pod: 'b' });
  expect(third.names()).toHaveLength(1);
  await third.clock.advance(1000);
  expect(third.names()).toEqual([]);
});

it('a flush is on disk when it returns', async () => {
  const { first, restart } = await firstLife();
  await first.outcome();
  await first.outcome('other.example.net');
  await first.state.save();
  await first.server.provided(CACHE_INSPECTION)[0].flush(`${WWW}.`);
  expect((await restart()).names()).toEqual(['other.example.net.']);
});

it('an orderly end saves the latest', async () => {
  const { first, restart } = await firstLife();
  await first.outcome();
  await first.server.close();
  expect((await restart()).names()).toEqual([`${WWW}.`]);
});

it('other upstreams get none of it, and a block that starts late gets its own', async () => {
  const { first, restart, corefile } = await firstLife();
  await first.outcome();
  await first.state.save();
  const second = await restart({}, forwardingBlock('cache 30', await startUpstream()));
  expect(second.names()).toEqual([]);
  await second.reload(corefile);
  expect(second.names()).toEqual([`${WWW}.`]);
});

it('what a reload has dropped does not come back', async () => {
  const { upstream, first, restart } = await firstLife();
  await first.outcome();
  await first.reload(forwardingBlock('cache 20', upstream));
  await expect.poll(() => first.runtime.metric('truename_cache_bytes')).toBe(0);
  await first.state.save();
  expect((await restart()).names()).toEqual([]);
});

it('leaves out a query that carries a local option', async () => {
  const { first, restart } = await firstLife('cache 30; rewrite edns0 local set 0xffee secret');
  await first.outcome();
  await first.state.save();
  expect(first.names()).toHaveLength(1);
  expect((await restart()).names()).toEqual([]);
});

it('stays within its size through a flood, and spares a name in use', async () => {
  const { upstream, first, restart } = await firstLife();
  await first.outcome();
  await first.outcome();
  const text = textData(range(200).map(() => 'x'.repeat(250)));
  upstream.script = ({ name }) => ({ answer: [makeRecord(name, RecordType.TXT, 60, text)] });
  for (const index of range(100)) await first.outcome(`n${index}.example.net`, 'TXT');
  await first.state.save();
  const names = (await restart()).names();
  expect(names).toEqual(expect.arrayContaining([`${WWW}.`, 'n99.example.net.']));
  expect(names).toHaveLength(1 + Math.floor(MAX_SAVED_BYTES / 50_300));
});

it('saves a bounded number of new names in a second', async () => {
  const { first, restart } = await firstLife();
  for (const round of range(SAVES_PER_SECOND / 50 + 1))
    await Promise.all(range(50).map((index) => first.outcome(`n${index}.r${round}.example.net`)));
  await first.state.save();
  expect((await restart()).names()).toHaveLength(SAVES_PER_SECOND);
});

/** As the first release with saved state wrote it. Every later one must read it. */
const VERSION_1 = {
  corefile: '. {\ncache 30\nforward . 127.0.0.1:5300\n}',
  name: 'answers-a4d83335f5683487.ca978112ca1bbdca',
  header: 'truename-state 1 2825082795 {"origin":"e3b0c44298fc1c14","appendedAt":708,"size":708,"note":null}',
  frames:
    'AAAAwJ2PQYvCMBBG/4rMuZRoNjUWPHytte5BsF7Vg20HWYiltIFUZP+7JO51YVkYmDdzeu90IqVrpRpxZc1JXSfLmXMu5ul67w3HHdv4bOdhFEVP4qn/GniEpXSuV/JDJUIKIURE1hpKpYho4N48KCUAuAEZUHgEZCtb1xout7YpJ4OFMq3/V8gcXNj+PACFA3JU6zV9X6I/KS70W/PfjsHjV8dd6ED506KRjXndHVDsMYa2CtjlHppPYHu8edw47395AQ==',
};

it('reads version 1', async () => {
  const { corefile, name, header, frames } = VERSION_1;
  const directory = temporaryDirectory();
  mkdirSync(join(directory, 'truename-state'), { mode: 0o700 });
  const file = Buffer.concat([Buffer.from(`${header.padEnd(511)}\n`), Buffer.from(frames, 'base64')]);
  writeFileSync(join(directory, 'truename-state', name), file);
  const { entries, runtime } = await live(corefile, { directory, port: 5353, at: 10_000, listen: false });
  const found = entries().map(({ query, kind, secondsLeft, reply }) =>
    [query.name, query.type, query.dnssecOk, kind, secondsLeft, ...dataOf(reply.answer)].join(' '),
  );
  expect(found.sort()).toEqual([`${WWW}. 1 true answer 20 192.0.2.1`, `${WWW}. 28 false denial 20`]);
  expect(runtime.logLines).toEqual([]);
});
