import { CHAIN_ORDER, traitsOf } from '../../chain/order.ts';
import type { Configure } from '../../chain/plugin.ts';
import { readTransferRule } from './rules.ts';
import { serveTransfers } from './serve.ts';

const SOURCES: readonly string[] = CHAIN_ORDER.filter((name) => traitsOf(name).hasZones);

export const configure: Configure = (directives, block) => {
  const rules = directives.map((directive) => readTransferRule(directive, block));
  if (SOURCES.every((name) => !block.directives.includes(name))) {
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
