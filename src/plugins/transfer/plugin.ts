import type { Configure } from '../../chain/plugin.ts';
import { readTransferRule } from './rules.ts';
import { serveTransfers } from './serve.ts';

const SOURCES: readonly string[] = ['file', 'auto', 'kubernetes', 'k8s_external'];

export const configure: Configure = (directives, block) => {
  const rules = directives.map((directive) => readTransferRule(directive, block));
  if (SOURCES.every((name) => block.directives(name).length === 0)) {
    for (const directive of directives) {
      block.warn(
        directive,
        'this block has no zone to transfer',
        `move it to a block with one of ${SOURCES.join(', ')}`,
      );
    }
  }
  return (host) => serveTransfers(host, rules);
};
