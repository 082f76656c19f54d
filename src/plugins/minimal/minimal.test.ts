import { expect, it } from 'vitest';
import { forwardingBlock, startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { address, denying, soa, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

const nameServer = parseRecord('example.org. 60 IN NS ns.example.org.');
const glue = address('ns.example.org', '192.0.2.53');
const answer = [address('www.example.org', '192.0.2.1')];
const alias = parseRecord('www.example.org. 60 IN CNAME web.example.org.');
const proof = parseRecord('*.example.org. 60 IN NSEC z.example.org. A');
const signature = parseRecord(
  '*.example.org. 60 IN RRSIG NSEC 13 2 60 20310101000000 20200101000000 1 example.org. AAAA',
);

it.each([
  ['an answer', { answer, authority: [nameServer], additional: [glue] }, [], []],
  [
    "a wildcard's answer",
    { answer, authority: [nameServer, proof, signature], additional: [glue] },
    [proof, signature],
    [],
  ],
  ['a delegation', { authority: [nameServer], additional: [glue] }, [nameServer], [glue]],
  ['a denial', denying(), [soa('.')], []],
  [
    'an alias that ends in NODATA',
    { answer: [alias], authority: [soa('example.org')] },
    [soa('example.org')],
    [],
  ],
])('keeps what %s needs', async (_, scripted, authority, additional) => {
  const { server } = await startInFrontOf('minimal', () => scripted);
  const reply = await server.ask('www.example.org', 'A', { dnssecOk: true });
  expect(reply).toMatchObject({ answer: scripted.answer ?? [], authority, additional });
});

it('answers the same with the answer table on and off', async () => {
  const upstream = await startUpstream(() => ({ answer, authority: [nameServer], additional: [glue] }));
  const property = { names: ['www.example.org'], types: ['A'], maxPause: 300 };
  expect(
    await expectSameWithTableOnAndOff(forwardingBlock('minimal; cache', upstream), property),
  ).toBeGreaterThan(0);
});
