import {
  type Address,
  formatHostPort,
  type HostPort,
  inPrefix,
  type Prefix,
  parseAddress,
  parseHostPort,
  parsePrefix,
} from '../../base/address.ts';
import type { Block } from '../../chain/plugin.ts';
import { badValue, expectArgs, onlyArg, readOptions, readZones } from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';

export interface Secondary {
  readonly prefix: Prefix;
  /** Where NOTIFY goes, if the peer is one host. */
  readonly notify?: HostPort;
  /** The local address that NOTIFY comes from. */
  readonly source?: string | undefined;
}

export interface TransferRule {
  readonly zones: readonly LowerName[];
  readonly peers: readonly Secondary[];
}

const EVERYONE: readonly Secondary[] = ['0.0.0.0/0', '::/0'].map((text) => ({
  prefix: parsePrefix(text) as Prefix,
}));

function readPeers(line: Directive, texts: readonly string[]): Secondary[] {
  return texts.flatMap((text): readonly Secondary[] => {
    if (text === '*') return EVERYONE;
    const [, written = text, port = '53'] = /^(\[.*\]|[^:]*):([^:/]*)$/.exec(text) ?? [];
    const host = written.replace(/^\[(.*)\]$/, '$1');
    const prefix = parsePrefix(host.replace(/%[^/]*/, ''));
    if (!prefix) throw badValue(line, text, '*, an IP address with or without a port, or a CIDR prefix');
    if (text.includes('/')) return [{ prefix }];
    const notify = parseHostPort(formatHostPort({ host, port: Number(port.replace(/^(?:domain)?$/, '53')) }));
    if (notify?.port) return [{ prefix, notify }];
    warnAbout(line, `${JSON.stringify(text)} has no valid port, so it gets no NOTIFY`, 'correct the port');
    return [{ prefix }];
  });
}

export function readTransferRule(directive: Directive, block: Block): TransferRule {
  const peers: Secondary[] = [];
  let source: string | undefined;
  readOptions(directive, {
    source(line) {
      source = onlyArg(line, 'source ADDRESS');
      if (!parseAddress(source)) throw badValue(line, source, 'an IP address');
    },
    to: (line) => peers.push(...readPeers(line, expectArgs(line, 1, Infinity, 'to ADDRESS...'))),
  });
  if (peers.length === 0)
    throw new CorefileError(directive, 'nobody may transfer', 'add "to ADDRESS..." in braces');
  return {
    zones: readZones(directive, directive.args, block.zones),
    peers: peers.map((peer) => ({ ...peer, source })),
  };
}

/** The peers of the rules for the longest zone that holds `name`. None if no rule does. */
export function peersFor(rules: readonly TransferRule[], name: LowerName): Secondary[] {
  const zone = closestZone(
    name,
    rules.flatMap(({ zones }) => zones),
  );
  return rules.flatMap(({ zones, peers }) => (zone !== undefined && zones.includes(zone) ? peers : []));
}

export function admits(peers: readonly Secondary[], address: Address): boolean {
  return peers.some(({ prefix }) => inPrefix(address, prefix));
}
