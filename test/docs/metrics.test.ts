import { readFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { answering, MockUpstream } from '../support/mock-upstream.ts';
import { startServer } from '../support/test-server.ts';
import { filesIn, PAGES } from './pages.ts';

const NAME = '(?:coredns|truename|process)_[a-z0-9_]*[a-z0-9]';
/** The commands only read metrics, some of them CoreDNS's. */
const SOURCES = filesIn('src').filter(
  (path) => path.endsWith('.ts') && !path.endsWith('.test.ts') && !/^src\/(commands|tools)\//.test(path),
);

function foundIn(paths, pattern) {
  const matches = paths.flatMap((path) => readFileSync(path, 'utf8').match(new RegExp(pattern, 'g')) ?? []);
  return [...new Set(matches)].sort();
}

/** These directives put their metrics' names together, so a running server has to tell them. */
async function composedNames() {
  const upstream = await MockUpstream.start(answering());
  onTestFinished(() => upstream.close());
  const server = await startServer(`. {
    acl {
      allow
    }
    template IN TXT example.org
    cache
    forward . 127.0.0.1:${upstream.port}
  }`);
  await server.ask('www.example.net');
  return server.runtime.metrics.collect().map(({ description }) => description.name);
}

describe('the manual', () => {
  it('names every metric of the source, and no other', async () => {
    const real = new Set([...foundIn(SOURCES, `(?<=')${NAME}(?=')`), ...(await composedNames())]);
    // The changelog also names those that have gone.
    const documented = foundIn(
      PAGES.filter((page) => page !== 'CHANGELOG.md'),
      `\\b${NAME}\\b`,
    );
    expect(documented).toEqual([...real].sort());
  });

  it('would notice a name put together in a place that the server above does not reach', () => {
    const composing = SOURCES.filter((path) => foundIn([path], '`(coredns|truename)_\\w*\\$\\{').length > 0);
    expect(composing.sort()).toEqual([
      'src/plugins/acl/plugin.ts',
      'src/plugins/cache/metrics.ts',
      'src/plugins/template/counters.ts',
      'src/upstream/metrics.ts',
    ]);
  });

  it("names every one of the chart's alerts, and no other", () => {
    const alerts = foundIn(['chart/files/alerts.yaml'], '(?<=alert: )\\w+');
    expect(alerts).not.toEqual([]);
    expect(foundIn(['docs/metrics.md'], '\\bTruename[A-Z]\\w+')).toEqual(alerts);
  });
});
