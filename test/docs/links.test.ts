import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { PAGES } from './pages.ts';

const withoutFences = (text) => text.replace(/^```[\s\S]*?^```$/gm, '');
const captured = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

/** As GitHub makes them. */
function anchorsOf(page) {
  return captured(withoutFences(readFileSync(page, 'utf8')), /^#+ (.*)$/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

function resolves(page, link) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(target)) return false;
  return anchor === undefined || !target.endsWith('.md') || anchorsOf(target).includes(anchor);
}

function brokenLinks(page, text) {
  const prose = withoutFences(text).replace(/`[^`\n]*`/g, 'code');
  const labels = captured(prose, /^\[([^\]]+)\]: /gm);
  const links = [...captured(prose, /\]\(([^)\s]+)/g), ...captured(prose, /^\[[^\]]+\]: (\S+)/gm)];
  return [
    ...links.filter((link) => !/^[a-z]+:/.test(link) && !resolves(page, link)),
    ...captured(prose, /\[([^\]]+)\](?![(:])/g).filter((label) => !labels.includes(label)),
  ];
}

describe("the manual's links", () => {
  it('are found broken when a file, a heading or a label is missing', () => {
    const text = [
      '[a](limits.md#memory) [b](../src) [c](https://example.org/x) `[d](code.md)` [known]',
      '[e](gone.md) [f](limits.md#gone) [g](#gone) [unknown]',
      '[known]: lost.md',
    ].join('\n');
    expect(brokenLinks('docs/metrics.md', text)).toEqual([
      'gone.md',
      'limits.md#gone',
      '#gone',
      'lost.md',
      'unknown',
    ]);
  });

  it.each(PAGES)('resolve in %s', (page) => {
    expect(brokenLinks(page, readFileSync(page, 'utf8'))).toEqual([]);
  });

  it.each(PAGES)('name only scenarios that exist in %s', (page) => {
    const names = captured(readFileSync(page, 'utf8'), /npm run scenarios (?:-- )?([a-z][a-z-]*)/g);
    expect(names.filter((name) => !existsSync(`scenarios/${name}.scenario.ts`))).toEqual([]);
  });
});
