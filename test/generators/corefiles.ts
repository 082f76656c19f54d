import fc from 'fast-check';
import { lines, oneOf, sometimes, text } from './choices.ts';
import { hostsLine } from './data-files.ts';
import { EXTERNAL_ZONE, HOSTS, OUTSIDE_NAMES, SERVICE_NAMES, ZONES } from './names.ts';

export interface GeneratedDirective {
  /** Its name and arguments. */
  readonly head: string;
  readonly options: readonly string[];
}

export interface GeneratedBlock {
  readonly keys: string;
  readonly directives: readonly GeneratedDirective[];
}

type Text = string | fc.Arbitrary<string>;

const directive = (head: Text, ...options: Text[]): fc.Arbitrary<GeneratedDirective> =>
  fc.record({
    head: oneOf(head),
    options: lines(...options).map((drawn) => drawn.flatMap((each) => each.split('\n'))),
  });

const zone = oneOf(...ZONES);
const outsideName = oneOf(...OUTSIDE_NAMES);
const anyName = oneOf(outsideName, oneOf(...SERVICE_NAMES));
const fallthrough = oneOf('fallthrough', 'fallthrough', 'fallthrough', text`fallthrough ${zone}`, '');
const upstream = oneOf('{$UPSTREAM_1}', '{$UPSTREAM_2}');

const kubernetes = directive(
  oneOf('kubernetes cluster.local in-addr.arpa ip6.arpa', 'kubernetes cluster.local'),
  'kubeconfig {$KUBECONFIG} lab',
  oneOf('', 'pods insecure', 'pods verified', 'pods verified'),
  sometimes(40, text`ttl ${oneOf(10, 30, 120)}`),
  sometimes(20, 'endpoint_pod_names'),
  sometimes(15, 'ignore empty_service'),
  sometimes(20, oneOf('namespaces shop', 'namespace_labels team=shop', 'noendpoints')),
  sometimes(
    60,
    oneOf('fallthrough in-addr.arpa ip6.arpa', 'fallthrough in-addr.arpa ip6.arpa', 'fallthrough'),
  ),
);

const k8sExternal = directive(
  `k8s_external ${EXTERNAL_ZONE}`,
  sometimes(30, 'ttl 20'),
  sometimes(30, 'headless'),
  sometimes(30, 'fallthrough'),
);

const forward = (from: Text): fc.Arbitrary<GeneratedDirective> =>
  oneOf(
    directive(
      text`forward ${from} ${upstream}`,
      sometimes(25, oneOf('force_tcp', 'prefer_udp')),
      sometimes(10, text`except ${zone}`),
      sometimes(20, 'max_concurrent 1000'),
    ),
    directive(
      text`forward ${from} {$UPSTREAM_2} {$UPSTREAM_1}`,
      'policy sequential',
      sometimes(20, 'failover SERVFAIL REFUSED'),
    ),
  );

const cache = directive(
  text`cache ${oneOf('', '30', '30', '600', text`30 ${zone}`)}`,
  sometimes(20, oneOf('disable success cluster.local', 'disable denial cluster.local')),
  sometimes(15, oneOf('serve_stale', 'prefetch 2', 'denial 9984 30', 'success 9984 60 4', 'servfail 0')),
);

const hosts = directive(
  text`hosts hosts.txt ${sometimes(25, zone)}`,
  sometimes(50, hostsLine),
  sometimes(30, 'ttl 15'),
  sometimes(15, 'no_reverse'),
  oneOf(fallthrough, fallthrough, fallthrough, 'fallthrough\nfallthrough_unsupported'),
);

const file = directive(
  text`file zones/db.example.com ${oneOf('example.com', zone)}`,
  sometimes(40, fallthrough),
);
const auto = directive(text`auto ${sometimes(50, zone)}`, 'directory zones');

const template = oneOf(
  directive(
    text`template ${oneOf('IN', 'ANY')} AAAA ${sometimes(50, zone)}`,
    oneOf('rcode NOERROR', 'rcode NXDOMAIN'),
  ),
  directive(
    text`template IN ${oneOf('A', 'ANY')} ${zone}`,
    sometimes(70, oneOf('match ^(www|app)[.]', 'match ^(?P<first>[^.]+)[.]sub[.]')),
    oneOf(
      'answer "{{ .Name }} 25 IN A 198.51.100.25"',
      'answer "{{ .Name }} A 198.51.100.{{ len .Name }}"',
      text`answer "{{ .Name }} 25 IN CNAME ${anyName}."`,
    ),
    sometimes(20, 'authority "{{ .Zone }} 25 IN NS ns.{{ .Zone }}"'),
    sometimes(20, 'additional "ns.{{ .Zone }} 25 IN A 198.51.100.53"'),
    fallthrough,
  ),
  directive(
    text`template ANY TXT ${zone}`,
    'match ^(?P<first>[^.]*)[.](.*)$',
    text`answer "{{ .Name }} 25 {{ .Class }} {{ .Type }} ${oneOf(
      '{{ .Group.first }}',
      '{{ index .Match 2 }}',
      '{{ .Remote }}',
      '{{ if eq .Group.first `www` }}yes{{ else }}no{{ end }}',
      '{{ printf `%s-%03d` .Zone .Question.Qtype }}',
    )}"`,
    fallthrough,
  ),
  directive(
    text`template ANY ANY ${oneOf(outsideName, 'cluster.local.shop.svc.cluster.local')}`,
    text`rcode ${oneOf('NXDOMAIN', 'NXDOMAIN', 'SERVFAIL', 'REFUSED')}`,
    sometimes(60, 'authority "{{ .Zone }} 25 IN SOA ns.{{ .Zone }} h.{{ .Zone }} (1 60 60 60 25)"'),
  ),
);

const matcher = oneOf(anyName, text`suffix ${zone}`, 'prefix www', 'substring sub', 'regex ^(app|web)[.]');
const answerAuto = oneOf('answer auto', 'answer auto', '');
const rewrite = directive(
  text`rewrite ${oneOf('', '', 'stop', 'continue')} ${oneOf(
    text`name ${oneOf('', 'exact')} ${anyName} ${anyName}`,
    text`name ${oneOf('', 'exact')} ${anyName} ${anyName}`,
    text`name suffix .${zone} .${oneOf(zone, 'shop.svc.cluster.local')} ${answerAuto}`,
    text`name ${oneOf('prefix', 'substring')} ${oneOf(...HOSTS)} ${oneOf('www', 'app')} ${answerAuto}`,
    text`name regex ^(www|app|mail)[.]corp[.]test ${oneOf('{1}.example.com', 'web.shop.svc.cluster.local')} ${oneOf(
      answerAuto,
      'answer name (.*)[.]example[.]com {1}.corp.test',
      'answer name (.*)[.]example[.]com {1}.corp.test answer value (.*)[.]example[.]com {1}.corp.test',
    )}`,
    text`type ${oneOf('ANY HINFO', 'AAAA A', 'MX TXT')}`,
    text`ttl ${matcher} ${oneOf('15', '25-', '-15', '12-18')}`,
    text`rcode ${matcher} ${oneOf('SERVFAIL NOERROR', 'NXDOMAIN NOERROR', 'NOERROR NXDOMAIN')}`,
    text`cname ${oneOf('exact edge.cdn.example.', 'regex ^edge[.]')} ${anyName}.`,
    text`edns0 ${oneOf('local set 0xffee abc', 'local append 0xffee 0x6162', 'subnet set 16 56')}`,
  )}`,
);

const aclRule = text`${oneOf('allow', 'block', 'filter')} ${sometimes(60, text`type ${oneOf('A', 'AAAA', 'MX TXT')}`)} ${sometimes(
  70,
  text`net ${oneOf('127.0.0.2', '127.0.0.0/24', '127.0.1.0/24 ::1', '*')}`,
)}`;
const acl = directive(
  text`acl ${sometimes(70, oneOf(zone, 'blog.svc.cluster.local'))}`,
  aclRule,
  sometimes(50, aclRule),
);

const dns64 = directive(
  'dns64',
  sometimes(40, text`prefix ${oneOf('64:1337::/96', '2001:db8:64::/48', '2001:db8:64::/64')}`),
  sometimes(85, 'allow_ipv4'),
  sometimes(20, 'translate_all'),
);

const header = directive('header', text`response ${oneOf('set ra', 'set aa ra', 'clear aa', 'clear ra')}`);

const view = directive(
  'view tenant',
  text`expr ${oneOf(
    "incidr(client_ip(), '127.0.0.0/24')",
    "client_ip() == '127.0.0.2'",
    "type() in ['A', 'MX']",
    "name() matches '^(www|web)[.]'",
    "proto() == 'tcp' || do()",
    "metadata('kubernetes/client-namespace') == 'shop'",
  )}`,
);

/** Directives with the chance, in percent, that a block has them. */
type Menu = readonly (readonly [percent: number, fc.Arbitrary<GeneratedDirective>])[];

const ANYWHERE: Menu = [
  [30, directive('errors')],
  [45, cache],
  [30, directive('loadbalance')],
  [30, hosts],
  [30, file],
  [8, file],
  [8, auto],
  [25, template],
  [10, template],
  [35, rewrite],
  [20, rewrite],
  [10, rewrite],
  [12, acl],
  [8, dns64],
  [8, header],
  [8, directive('minimal')],
  [8, directive('any')],
  [8, directive('local')],
  [8, directive('chaos test-1.0 nobody')],
  [8, directive('nsid replica-1')],
  [8, directive(text`bufsize ${oneOf(512, 1232)}`)],
  [5, directive('cancel 30s')],
  [30, directive('metadata')],
  [15, forward(zone)],
  [80, forward('.')],
  [8, directive('whoami')],
];

const CLUSTER: Menu = [
  [90, kubernetes],
  [15, k8sExternal],
  [20, directive(oneOf('autopath @kubernetes', 'autopath @kubernetes', 'autopath resolv.conf'))],
];

function block(keys: Text, menu: Menu): fc.Arbitrary<GeneratedBlock> {
  const drawn = menu.map(([percent, arbitrary]) =>
    fc.oneof({ weight: 100 - percent, arbitrary: fc.constant(undefined) }, { weight: percent, arbitrary }),
  );
  const directives = fc.tuple(...drawn).map((list) => {
    const chosen = list.filter((each) => each !== undefined);
    const hasCluster = chosen.some(({ head }) => head.startsWith('kubernetes'));
    return hasCluster ? chosen : chosen.filter(({ head }) => !/^k8s_external|@kubernetes/.test(head));
  });
  return fc.record({ keys: oneOf(keys), directives });
}

const others = oneOf(
  block(oneOf(zone, 'sub.example.com', 'example.com corp.test', '192.0.2.0/24'), ANYWHERE),
  block(zone, ANYWHERE),
  block('cluster.local 10.0.0.0/8', [...CLUSTER, ...ANYWHERE]),
);

/** One to four server blocks. Mostly the last is the root's, and at times a view stands ahead of it. */
export const serverBlocks: fc.Arbitrary<GeneratedBlock[]> = fc
  .tuple(
    fc.array(others, { maxLength: 2 }),
    fc.oneof(
      { weight: 5, arbitrary: fc.constant([]) },
      { weight: 1, arbitrary: fc.tuple(block('.', [[100, view], ...CLUSTER, ...ANYWHERE])) },
    ),
    block(oneOf('.', '.', '.', '.', '.', '.', '.', 'cluster.local example.net'), [...CLUSTER, ...ANYWHERE]),
  )
  .map(([stubs, views, main]) => {
    const taken = new Set(main.keys.split(' '));
    const isFree = ({ keys }: GeneratedBlock): boolean =>
      keys.split(' ').every((key) => !taken.has(key) && taken.add(key));
    return [...stubs.filter(isFree), ...views, main];
  });

/** Keys name no port. `everyBlock` is added to each. */
export function corefileText(
  blocks: readonly GeneratedBlock[],
  everyBlock: readonly string[] = ['bind 127.0.0.1'],
): string {
  const braced = (head: string, body: readonly string[]): string[] =>
    body.length === 0 ? [head] : [`${head} {`, ...body.map((line) => `    ${line}`), '}'];
  const tidy = (line: string): string => line.replace(/ +/g, ' ').trim();
  const linesOf = ({ head, options }: GeneratedDirective): string[] => braced(tidy(head), options.map(tidy));
  return blocks
    .flatMap(({ keys, directives }) => braced(keys, [...everyBlock, ...directives.flatMap(linesOf)]))
    .join('\n');
}
