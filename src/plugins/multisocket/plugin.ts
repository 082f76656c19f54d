import type { Configure } from '../../chain/plugin.ts';
import { expectArgs, onlyOne, readInteger, readOptions } from '../../corefile/arguments.ts';
import { readResources } from '../../platform/resources.ts';
import { automaticSockets, MAX_SOCKETS, mostSockets } from './socket-count.ts';

export const configure: Configure = (directives, block) => {
  const directive = onlyOne(directives);
  const [text] = expectArgs(directive, 0, 1, 'multisocket [SOCKETS]');
  readOptions(directive, {});
  const resources = readResources();
  const wanted =
    text === undefined ? automaticSockets(resources) : readInteger(directive, text, 1, 2 ** 31 - 1);
  const sockets = Math.min(wanted, mostSockets(resources));
  if (sockets < wanted) {
    const problem = `using ${sockets} of ${wanted} sockets, since each needs a thread`;
    const remedy = sockets < MAX_SOCKETS ? 'raise the memory limit' : 'add replicas';
    block.warn(directive, problem, `lower the number and ${remedy} if that is too slow`);
  }
  block.settings.udpSockets = sockets;
  return undefined;
};
