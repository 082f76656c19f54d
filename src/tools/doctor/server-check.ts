import { formatHostPort, type HostPort } from '../../base/address.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import { toName } from '../../wire/name.ts';
import { isReply } from '../common/stub-resolver.ts';
import type { Examination } from './examination.ts';

export interface Reachable {
  readonly answering: readonly HostPort[];
  /** Those of them that know the cluster domain. */
  readonly servingCluster: readonly HostPort[];
}

/** Asks each server for the record that every cluster's DNS has, over UDP and TCP. */
export async function checkServers({
  servers,
  asker,
  notes,
  domain,
  configuration,
}: Examination): Promise<Reachable> {
  const inquiry = { name: toName(`dns-version.${domain}`), type: RecordType.TXT };
  const results = await Promise.all(
    servers.map(async (server) => {
      let heard = await asker.ask(server, inquiry);
      if (!isReply(heard)) heard = await asker.ask(server, inquiry);
      return {
        server,
        heard,
        overTcp: isReply(heard) ? await asker.ask(server, { ...inquiry, tcp: true }) : heard,
      };
    }),
  );
  const answering: HostPort[] = [];
  const servingCluster: HostPort[] = [];
  for (const { server, heard, overTcp } of results) {
    const address = formatHostPort(server);
    if (!isReply(heard)) {
      notes.problem(
        'server',
        `${address} does not answer: ${heard.silence}`,
        'check that it runs, and any network policy on the way',
      );
      continue;
    }
    answering.push(server);
    if (isReply(overTcp)) notes.ok('server', `${address} answers over UDP and TCP`);
    else {
      const remedy = `open TCP port ${server.port} to it, or answers too large for UDP will fail`;
      notes.problem('server', `${address} answers over UDP, but not over TCP: ${overTcp.silence}`, remedy);
    }
    const text = `${address} answers ${rcodeNames.format(heard.rcode)} for ${inquiry.name}`;
    if (heard.answer.some(({ type }) => type === RecordType.TXT)) servingCluster.push(server);
    else if (configuration?.cluster) {
      notes.problem(
        'replicas',
        text,
        'see its log: it has not read the cluster, or it serves another Corefile',
      );
    } else if (!configuration && heard.rcode === Rcode.SERVFAIL) {
      notes.warn('replicas', text, 'see its log: it may not have read the cluster');
    } else
      notes.skip(
        'replicas',
        `${text}, so it does not serve that cluster domain`,
        'name the domain with --domain',
      );
  }
  return { answering, servingCluster };
}
