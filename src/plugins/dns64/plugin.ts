import type { Classifier } from '../../chain/client-class.ts';
import type { Observer } from '../../chain/exchange.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Configure, Host, Middleware } from '../../chain/plugin.ts';
import { askInstead, type Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { Rcode, RecordClass, RecordType } from '../../wire/constants.ts';
import { type Dns64Options, readDns64Options } from './options.ts';
import { hasUsableAaaa, synthesise } from './synthesis.ts';

function isEligible(query: Query): boolean {
  // A client that validates for itself would reject made-up records (RFC 6147 §5.5).
  const validates = query.dnssecOk && query.checkingDisabled;
  return query.type === RecordType.AAAA && query.class === RecordClass.IN && !validates;
}

const isIpv6: Classifier<boolean> = ({ address }) => address.length === 16;

function needsTranslation(options: Dns64Options, real: Reply, trail: Trail): boolean {
  if (real.dropped || real.truncated || real.rcode === Rcode.NXDOMAIN) return false;
  if (!options.translateAll && hasUsableAaaa(real)) return false;
  return options.allowIpv4 || trail.classify(isIpv6);
}

function translate(options: Dns64Options, host: Host): Middleware {
  const translated = host.metrics.counter({
    name: 'coredns_dns64_requests_translated_total',
    help: 'AAAA queries for which the A records were looked up.',
    labels: ['server'],
  });
  const counters = new Map<string, Observer>();
  for (const { server } of host.routes) {
    const cell = translated.with(server);
    counters.set(server, () => void cell.value++);
  }
  return (next) => (query, trail) => {
    if (!isEligible(query)) return next(query, trail);
    return andThen(next(query, trail), (real) => {
      if (!needsTranslation(options, real, trail)) return real;
      trail.explain?.('dns64', 'looks up the A records, to make AAAA records from them');
      const count = counters.get(trail.route.server);
      if (count) trail.observe(count);
      // The failure that led here may be over by the next query.
      if (real.error !== undefined) trail.doNotStore();
      return andThen(trail.lookUp(askInstead(query, query.name, RecordType.A)), (ipv4) =>
        synthesise(options.prefix, real, ipv4),
      );
    });
  };
}

export const configure: Configure = (directives) => {
  const options = readDns64Options(directives);
  return (host) => host.use(translate(options, host));
};
