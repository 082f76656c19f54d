import { beforeAll, expect, it } from 'vitest';
import { CLIENT_KINDS, spelledBy } from '../../../test/lab/client-kinds.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import {
  FORGED_ADDRESS,
  startValidatingResolver,
  VALIDATING_RESOLVER,
} from '../../../test/lab/validating-resolver.ts';
import { dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { Flag, RecordType } from '../../wire/constants.ts';
import { typeNames } from '../../wire/mnemonics.ts';
import { ROOT } from '../../wire/name.ts';
import { CACHE_INSPECTION } from './inspection.ts';

const typesOf = (records) => records.map(({ type }) => typeNames.format(type)).join(' ');
const addressesOf = (reply) => dataOf(reply.answer.filter(({ type }) => type === RecordType.A));

function expectValidated(reply, { dnssecOk, authenticData, checkingDisabled }) {
  if (!checkingDisabled) expect((reply.flags & Flag.AD) !== 0).toBe(Boolean(dnssecOk || authenticData));
}

/** What each kind of client must get, whatever happened before. */
const QUESTIONS = {
  'www.example.net A'(reply, kind) {
    expect(typesOf(reply.answer)).toBe(kind.dnssecOk ? 'CNAME RRSIG CNAME RRSIG A RRSIG' : 'CNAME CNAME A');
    expect(addressesOf(reply)).toEqual(['192.0.2.1']);
    expectValidated(reply, kind);
  },
  'www.example.net AAAA'(reply, kind) {
    expect(typesOf(reply.answer)).toBe(kind.dnssecOk ? 'CNAME RRSIG CNAME RRSIG' : 'CNAME CNAME');
    expect(typesOf(reply.authority)).toBe(kind.dnssecOk ? 'SOA RRSIG NSEC RRSIG' : 'SOA');
    expectValidated(reply, kind);
  },
  'missing.example.net A'(reply, kind) {
    expect(rcodeOf(reply)).toBe('NXDOMAIN');
    expect(typesOf(reply.authority)).toMatch(kind.dnssecOk ? /^(?=.*SOA RRSIG).*NSEC RRSIG/ : /^SOA$/);
    expectValidated(reply, kind);
  },
  'bogus.example.net A'(reply, { checkingDisabled }) {
    expect(rcodeOf(reply)).toBe(checkingDisabled ? 'NOERROR' : 'SERVFAIL');
    expect(addressesOf(reply)).toEqual(checkingDisabled ? [FORGED_ADDRESS] : []);
    expect(reply.flags & Flag.AD).toBe(0);
  },
};

function comparable({ flags, rcode, questions, answer, authority, additional, edns }) {
  const records = [answer, authority, additional].map((section) =>
    linesOf(section.map((record) => ({ ...record, ttl: 0 }))),
  );
  return JSON.stringify([flags, rcode, questions, records, edns?.dnssecOk]);
}

describeWith(VALIDATING_RESOLVER, 'behind a validating resolver', () => {
  let resolver: string;
  beforeAll(async () => {
    resolver = await startValidatingResolver();
  });

  it.each(Object.keys(QUESTIONS))(
    'whoever fills the cache with %s, each client gets what it would have got first',
    async (question) => {
      const [name, type] = question.split(' ');
      const server = await startServer(`. {\ncache 300 {\nservfail 5m\n}\nforward . ${resolver}\n}`);
      const [cache] = server.server.provided(CACHE_INSPECTION);
      const askAs = (kind) => server.ask(spelledBy(kind, name), type, kind);
      // Unbound itself sets AD for a client with CD only once it has validated for another.
      await server.ask(name, type);

      const asFirst = [];
      for (const kind of CLIENT_KINDS) {
        await cache.flush(ROOT, true);
        const reply = await askAs(kind);
        QUESTIONS[question](reply, kind);
        expect(reply.flags & Flag.TC).toBe(0);
        asFirst.push(comparable(reply));
      }
      for (const filler of CLIENT_KINDS) {
        await cache.flush(ROOT, true);
        await askAs(filler);
        const replies = await Promise.all(CLIENT_KINDS.map(askAs));
        expect(replies.map(comparable), `after ${JSON.stringify(filler)}`).toEqual(asFirst);
      }
      // At the least, the filler's own entry served the quarter or so of the kinds that share it.
      expect(server.runtime.metric('coredns_cache_hits_total')).toBeGreaterThanOrEqual(
        CLIENT_KINDS.length * 8,
      );
    },
  );
});
