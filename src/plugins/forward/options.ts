import { isIP } from 'node:net';
import type { HostPort } from '../../base/address.ts';
import { type Block, type Fact, locate } from '../../chain/plugin.ts';
import {
  badValue,
  expectArgs,
  onlyArg,
  readChoice,
  readDuration,
  readInteger,
  readMnemonic,
  readOptions,
  readZones,
  switchOn,
} from '../../corefile/arguments.ts';
import { type Directive, warnAbout } from '../../corefile/directive.ts';
import type { ForwardSettings } from '../../upstream/settings.ts';
import { Rcode } from '../../wire/constants.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import { type LowerName, parseLowerName, ROOT } from '../../wire/name.ts';
import { parseEndpoint, parseSource, type UpstreamSource } from './sources.ts';

const UNLIMITED = Number.POSITIVE_INFINITY;
const MAX_COUNT = 2 ** 63;

export interface ForwardOptions {
  readonly line: Directive;
  readonly from: readonly LowerName[];
  readonly except: readonly LowerName[];
  readonly sources: readonly UpstreamSource[];
  readonly resolvers: readonly HostPort[];
  readonly nextRcodes: readonly number[];
  readonly nextOnNodata: boolean;
  readonly tlsFiles: readonly string[];
  readonly settings: ForwardSettings;
}

type ForwardDraft = { -readonly [Key in keyof ForwardSettings]: ForwardSettings[Key] };

const DEFAULTS: ForwardSettings = {
  policy: 'random',
  transport: undefined,
  maxConcurrent: UNLIMITED,
  maxRate: UNLIMITED,
  healthInterval: 500,
  healthName: ROOT,
  healthRecursion: true,
  maxFails: 2,
  failFast: false,
  readTimeout: 2000,
  maxAttempts: undefined,
  idleTimeout: 10_000,
  maxAge: UNLIMITED,
  maxIdleConnections: UNLIMITED,
  failoverRcodes: [],
  sourceAddress: undefined,
  dohMethod: 'POST',
};

const count = (line: Directive): number =>
  readInteger(line, onlyArg(line, `${line.name} NUMBER`), 0, MAX_COUNT);
const duration = (line: Directive): number => readDuration(line, onlyArg(line, `${line.name} DURATION`));
const someArgs = (line: Directive, what: string): readonly string[] =>
  expectArgs(line, 1, UNLIMITED, `${line.name} ${what}...`);
const rcodes = (line: Directive): number[] =>
  someArgs(line, 'RCODE').map((text) => readMnemonic(line, text, rcodeNames, 'an rcode such as SERVFAIL'));

function readHealthCheck(line: Directive, settings: ForwardDraft): void {
  const words = [...expectArgs(line, 1, UNLIMITED, 'health_check DURATION [no_rec] [domain NAME]')];
  settings.healthInterval = readDuration(line, words.shift() as string);
  settings.healthName = ROOT;
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (readChoice(line, word, ['no_rec', 'domain']) === 'no_rec') {
      settings.healthRecursion = false;
      continue;
    }
    const text = words.shift() ?? '';
    const name = parseLowerName(text);
    if (!name) throw badValue(line, text, 'a domain name after "domain"');
    settings.healthName = name;
  }
}

function readResolver(line: Directive, text: string): HostPort {
  const endpoint = parseEndpoint(text);
  if (endpoint && isIP(endpoint.host)) return endpoint;
  throw badValue(line, text, 'an IP address, with a port if need be');
}

function settingReaders(settings: ForwardDraft): Record<string, (line: Directive) => void> {
  return {
    policy: (line) =>
      (settings.policy = readChoice(line, onlyArg(line, 'policy NAME'), [
        'random',
        'round_robin',
        'sequential',
      ])),
    doh_method: (line) =>
      (settings.dohMethod = readChoice(line, onlyArg(line, 'doh_method GET|POST'), ['GET', 'POST'])),
    force_tcp: (line) => (settings.transport = switchOn(line) && 'tcp'),
    prefer_udp: (line) => (settings.transport = switchOn(line) && (settings.transport ?? 'udp')),
    max_concurrent: (line) => (settings.maxConcurrent = count(line) || UNLIMITED),
    max_rate: (line) => (settings.maxRate = count(line) || UNLIMITED),
    health_check: (line) => readHealthCheck(line, settings),
    max_fails: (line) => (settings.maxFails = count(line)),
    failfast_all_unhealthy_upstreams: (line) => (settings.failFast = switchOn(line)),
    max_connect_attempts: (line) => (settings.maxAttempts = count(line) || MAX_COUNT),
    expire: (line) => (settings.idleTimeout = duration(line)),
    max_age: (line) => (settings.maxAge = duration(line) || UNLIMITED),
    max_idle_conns: (line) => (settings.maxIdleConnections = count(line) || UNLIMITED),
    read_timeout(line: Directive): void {
      const timeout = duration(line);
      if (timeout === 0) throw badValue(line, line.args[0] as string, 'a duration above zero');
      settings.readTimeout = Math.max(timeout, 1);
    },
    failover(line: Directive): void {
      settings.failoverRcodes = [...settings.failoverRcodes, ...rcodes(line)];
      if (settings.failoverRcodes.includes(Rcode.NOERROR))
        warnAbout(line, 'with NOERROR, a good answer too makes it ask the next upstream', 'list only errors');
    },
    source_address(line: Directive): void {
      settings.sourceAddress = onlyArg(line, 'source_address IP');
      if (!isIP(settings.sourceAddress)) throw badValue(line, settings.sourceAddress, 'an IP address');
    },
  };
}

export function readForward(line: Directive, block: Block): ForwardOptions {
  const [from, ...to] = expectArgs(line, 2, UNLIMITED, 'forward FROM TO...');
  const settings: ForwardDraft = { ...DEFAULTS };
  const except: LowerName[] = [];
  let resolvers: HostPort[] = [];
  const nextRcodes: number[] = [];
  let nextOnNodata = false;
  let tlsFiles: readonly string[] = [];
  let tlsServerName: string | undefined;
  readOptions(line, {
    ...settingReaders(settings),
    except: (option) => except.push(...readZones(option, someArgs(option, 'ZONE'))),
    next: (option) => nextRcodes.push(...rcodes(option)),
    next_on_nodata: (option) => (nextOnNodata = switchOn(option)),
    tls: (option) => (tlsFiles = expectArgs(option, 0, 3, 'tls [CERT KEY] [CA]')),
    tls_servername: (option) => (tlsServerName = onlyArg(option, 'tls_servername NAME')),
    resolver: (option) => (resolvers = someArgs(option, 'IP').map((text) => readResolver(option, text))),
  });
  return {
    line,
    from: readZones(line, [from as string]),
    except,
    sources: to.flatMap(
      (text) => parseSource(line, text, tlsServerName, (path) => locate(path, block)) ?? [],
    ),
    resolvers,
    nextRcodes,
    nextOnNodata,
    tlsFiles: tlsFiles.map((path) => block.resolvePath(path)),
    settings,
  };
}

/** Read by `doctor`. */
export const FORWARD_OPTIONS: Fact<ForwardOptions> = { name: 'forward options' };
