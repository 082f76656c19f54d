import type { Configure } from '../../chain/plugin.ts';
import { badValue, expectArgs, onlyOne, readOptions, switchOn } from '../../corefile/arguments.ts';
import { typeNames } from '../../wire/mnemonics.ts';
import { type ConsolidateRule, Consolidator, readRule } from './consolidate.ts';

export const configure: Configure = (directives) => {
  const directive = onlyOne(directives);
  const [output = 'stdout'] = expectArgs(directive, 0, 1, 'errors [stdout]');
  if (output !== 'stdout') throw badValue(directive, output, '"stdout", or nothing');
  const rules: ConsolidateRule[] = [];
  // The stack of an unexpected error is always logged, so `stacktrace` asks for nothing more.
  readOptions(directive, { stacktrace: switchOn, consolidate: (line) => rules.push(readRule(line)) });

  return (host) => {
    const consolidators = rules.map((rule) => new Consolidator(rule, host));
    host.onStop(() => {
      for (const consolidator of consolidators) consolidator.flush();
    });
    host.report(({ name, type }, { rcode, error }) => {
      if (error === undefined) return undefined;
      return () => {
        const line = `${rcode} ${name} ${typeNames.format(type)}: ${error}`;
        if (!consolidators.some((consolidator) => consolidator.take(error, line))) host.log.error(line);
      };
    });
  };
};
