import { expect, it } from 'vitest';
import { checkCorefile } from '../../../test/support/test-server.ts';

const check = (option, head = 'cache') => checkCorefile(`example.net {\n${head} {\n${option}\n}\n}`);

it.each([
  'success 10000',
  'denial 0 5 0',
  'denial -1 9999999999',
  'prefetch 9999999999 1m +10%',
  'prefetch 0',
  'prefetch 10 1m 25%',
  'serve_stale',
  'serve_stale 3600s Immediate 30s 5m',
  'serve_stale 1h verify 100ms 30s 30s',
  'serve_stale_policy prefer_positive\nserve_stale',
  'servfail 0',
  'disable success\ndisable denial cluster.local 10.0.0.0/8',
  'keepttl',
])('accepts %j', async (option) => {
  expect(await check(option)).toEqual({ errors: [], warnings: [] });
});

it.each([
  ['success', 'too few arguments'],
  ['success many', '"many" is not valid'],
  ['success 1024 0', '"0" is not valid'],
  ['denial 1024 5 -1', '"-1" is not valid'],
  ['prefetch 1 1m 10', 'from 10% to 90%'],
  ['prefetch 1 1m 91%', 'from 10% to 90%'],
  ['prefetch 1 soon', 'a duration'],
  ['serve_stale 3600', 'a duration'],
  ['serve_stale 1h later', 'one of immediate, verify'],
  ['serve_stale 1h immediate 500ms', 'whole seconds'],
  ['serve_stale 1h immediate 0 6m', 'at most 5m'],
  ['serve_stale 1h immediate 0 0 0', 'too many arguments'],
  ['serve_stale_policy never', 'prefer_positive'],
  ['servfail 301s', 'at most 5m'],
  ['disable errors', 'one of success, denial'],
  ['keepttl yes', 'too many arguments'],
  ['size 10', 'unknown option "size"'],
])('refuses %j, with its line', async (option, problem) => {
  const { errors } = await check(option);
  expect(errors).toEqual([expect.stringMatching(/^Corefile:3: cache: /)]);
  expect(errors[0]).toContain(problem);
});

it('refuses a TTL of zero, and a second cache', async () => {
  expect((await check('', 'cache 0')).errors).toEqual([expect.stringContaining('"0" is not valid')]);
  expect((await check('', 'cache\ncache')).errors).toEqual([
    expect.stringContaining('once per server block'),
  ]);
});

it.each([
  ['success 1024 30 5 7', 'cache', 'has no effect'],
  ['prefetch 1 -1m', 'cache', 'is read as zero'],
  ['disable denial a.test\ndisable denial b.test', 'cache', 'replaces the earlier'],
  ['', 'cache 30s', 'is read as a zone'],
  ['', 'cache 30 example.org', 'no query for example.org. reaches this block'],
  ['serve_stale_policy prefer_positive', 'cache', 'does nothing without "serve_stale"'],
])('warns of %j in %j', async (option, head, warning) => {
  expect((await check(option, head)).warnings).toContainEqual(expect.stringContaining(warning));
});
