import type { GeneratedBlock, GeneratedDirective } from '../generators/corefiles.ts';
import type { GeneratedQuery } from '../generators/queries.ts';
import type { Setup } from '../generators/setups.ts';

export interface Trial {
  readonly setup: Setup;
  readonly queries: readonly GeneratedQuery[];
}

/** What the generators may draw but is not compared. `directive` is matched against a head with its options on the following lines. */
interface LeftOut {
  readonly reason: string;
  /** Only for a CoreDNS older than this. Without it, for a deliberate difference that two replies cannot tell from a fault. */
  readonly before?: string;
  /** Only where the Corefile has this too. */
  readonly beside?: RegExp;
  readonly directive?: RegExp;
  /** The directive stays in a block that has this. */
  readonly unless?: RegExp;
  /** Matched against an object's JSON. */
  readonly object?: RegExp;
  readonly option?: RegExp;
  /** A line of the zone or of the hosts file, or an upstream's behaviour. */
  readonly data?: RegExp;
  /** Matched against `name TYPE options`. */
  readonly query?: RegExp;
}

const LEFT_OUT: readonly LeftOut[] = [
  {
    reason: "CoreDNS's `minimal` panics on a refusal that no directive has written",
    beside: /^(file|auto)/,
    directive: /^minimal/,
    unless: /^forward \./,
  },
  {
    reason: "CoreDNS adds a wildcard's address to a name's own, if only one of them stands inline",
    beside: /^[\d.:a-f]+[.:]\d+ /,
    data: / \*\./,
  },
  {
    reason: "CoreDNS's PTR records give away names of the namespaces that it hides",
    beside: /^namespace_labels/,
    query: /arpa\. PTR/,
  },
  {
    reason: "CoreDNS's cache gives one client's own address to the next",
    beside: /^cache/,
    directive: /^whoami|\.Remote/,
  },
  {
    reason: "CoreDNS's cache sets AA after `header` has cleared it",
    beside: /^cache/,
    directive: /response clear/,
  },
  {
    reason: "the zones of CoreDNS's cache match either the client's name or the rewritten one, never both",
    beside: /^rewrite.* name /,
    directive: /^cache/,
  },
  {
    reason: "CoreDNS's `header` misses a failure that `rewrite` turns into an answer",
    beside: /^rewrite.* rcode .*SERVFAIL/,
    directive: /^header/,
  },

  // The chain's order. Later releases moved `rewrite` and `autopath` ahead of `acl`, and those ahead of
  // `cache`, so that no rewritten, searched or cached name escapes an `acl`. truename follows them.
  {
    before: '1.14.7',
    reason: '`acl` stands ahead of these',
    beside: /^(rewrite|any|chaos)/,
    directive: /^acl/,
  },
  { before: '1.14.7', reason: '`cache` stands ahead of `rewrite`', beside: /^rewrite/, directive: /^cache/ },

  // What later releases put right or added. Each version is the first that this was checked against.
  { before: '1.14.7', reason: 'a hosts file has no wildcards', data: / \*\./ },
  { before: '1.14.7', reason: "a zone's wildcard reaches below other names", data: /^\* / },
  { before: '1.14.7', reason: '`continue` misses failures', directive: /continue +rcode .*SERVFAIL/ },
  {
    before: '1.14.7',
    reason: '`rewrite rcode` misses a reply without any record',
    beside: /^rewrite.* rcode /,
    query: /"edns":false/,
  },
  { before: '1.14.7', reason: '`rewrite cname` breaks chains', directive: /^rewrite.* cname / },
  { before: '1.14.7', reason: 'names below localhost are denied', beside: /^local/, query: /\.localhost / },
  { before: '1.14.7', reason: '`cache` ignores the class', beside: /^cache/, query: /"class"/ },
  { before: '1.14.7', reason: 'an unknown option', option: /^fallthrough_unsupported/ },
  {
    before: '1.13.1',
    reason: 'an unknown directive or option',
    directive: /^(view|header|minimal|rewrite.* (rcode|ttl .*-\d*$))/,
    option: /^(failover|disable|servfail|allow_ipv4)/,
  },
  { before: '1.14.7', reason: '`failover` asks for 5 s on end if every upstream fails', option: /^failover/ },
  { before: '1.13.1', reason: '`file` has no `fallthrough`', directive: /^file .*\nfallthrough/ },
  { before: '1.13.1', reason: 'one `forward` to a block', directive: /^forward [^.]/ },
  { before: '1.13.1', reason: 'its replies lack AA and the serial', directive: /^k8s_external/ },
  {
    before: '1.13.1',
    reason: 'the last `file` fails other zones',
    directive: /^(file|auto)/,
    unless: /^forward/,
  },
  { before: '1.13.1', reason: 'no reply if `match` fails', directive: /\nmatch (?!.*\nfallthrough$)/s },
  { before: '1.13.1', reason: 'external addresses have PTR records', object: /externalIPs/ },
  { before: '1.13.1', reason: 'PTR finds every cluster name', query: /local PTR/ },
  {
    before: '1.13.1',
    reason: 'every name below an ExternalName is an alias too, so only one is, and is asked nothing below',
    object: /"name":"(web|db|job)".*ExternalName/,
    query: /\.api\.\w+\.svc/,
  },
  {
    reason: 'a cached reply has AD even if the first client to ask did not want it',
    beside: /^cache/,
    query: /"authenticData":true/,
  },
  {
    before: '1.13.1',
    reason: '`cache` ignores DO, AD and CD',
    beside: /^cache/,
    data: /^(validated|what it was asked)$/,
  },
];

const textsOf = ({ head, options }: GeneratedDirective): string[] => [head, ...options];

const isOlder = (version: string, than: string): boolean =>
  version.localeCompare(than, 'en', { numeric: true }) < 0;

function without(
  { setup, queries }: Trial,
  { directive, unless, object, option, data, query }: LeftOut,
): Trial {
  const narrow = ({ keys, directives }: GeneratedBlock): GeneratedBlock => ({
    keys,
    directives: directives
      .filter(
        (each) =>
          !directive?.test(textsOf(each).join('\n')) || directives.some(({ head }) => unless?.test(head)),
      )
      .map(({ head, options }) => ({
        head,
        options: options.filter((text) => !option?.test(text) && !data?.test(text)),
      })),
  });
  const stays = (line: string): boolean => !data?.test(line);
  return {
    setup: {
      ...setup,
      blocks: setup.blocks
        .filter(
          ({ directives }) => !directives.some(({ head }) => /^view/.test(head) && directive?.test(head)),
        )
        .map(narrow),
      objects: setup.objects.filter((each) => !object?.test(JSON.stringify(each))),
      zone: setup.zone.filter(stays),
      hosts: setup.hosts.filter(stays),
      upstream: setup.upstream.filter(({ behaviour }) => stays(behaviour)),
    },
    queries: queries.filter(
      ({ name, type, options }) => !query?.test(`${name.toLowerCase()} ${type} ${JSON.stringify(options)}`),
    ),
  };
}

/** The part of a trial that can be compared with this version of CoreDNS. */
export function comparablePart(trial: Trial, version: string): Trial {
  return LEFT_OUT.reduce((rest, entry) => {
    const { before, beside } = entry;
    const texts = rest.setup.blocks.flatMap(({ directives }) => directives.flatMap(textsOf));
    const applies =
      (!before || isOlder(version, before)) && (!beside || texts.some((text) => beside.test(text)));
    return applies ? without(rest, entry) : rest;
  }, trial);
}
