import type { Configure } from '../../chain/plugin.ts';
import { makeReply } from '../../chain/reply.ts';
import type { Handler } from '../../chain/trail.ts';
import { firstOne, readOptions, switchOn } from '../../corefile/arguments.ts';
import { RecordType } from '../../wire/constants.ts';
import { parseName, ROOT } from '../../wire/name.ts';
import { addressRecord, makeRecord, srvData } from '../../wire/records.ts';

const describeClient: Handler = (query, trail) => {
  const { address, port, protocol } = trail.client();
  trail.explain?.('whoami', "answers with the asker's own address and port");
  const additional = [addressRecord(query.name, 0, address)];
  // The longest names leave no room for another label, and so get no SRV record.
  const service = parseName(`_${protocol}.${query.name === ROOT ? '' : query.name}`);
  if (service) {
    additional.push(
      makeRecord(service, RecordType.SRV, 0, srvData({ priority: 0, weight: 0, port, target: ROOT })),
    );
  }
  return makeReply('whoami', { authoritative: true, additional });
};

export const configure: Configure = (directives) => {
  const directive = firstOne(directives);
  switchOn(directive);
  readOptions(directive, {});
  return (host) => host.use(() => describeClient);
};
