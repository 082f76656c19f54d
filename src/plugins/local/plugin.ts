import type { Configure } from '../../chain/plugin.ts';
import { allAsOne, ignoreOptions, leadingArgs, onlyArg, readChoice } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { answerLocally, isSearchedLocalhost } from './zones.ts';

export const configure: Configure = (directives) => {
  const directive = allAsOne(directives);
  leadingArgs(directive, 0, 0, 'local');
  const isKnown = ({ name }: Directive): boolean => name === 'localhost_prefix';
  ignoreOptions({ ...directive, options: directive.options.filter((line) => !isKnown(line)) });
  const answersPrefix =
    directive.options
      .filter(isKnown)
      .map((line) => readChoice(line, onlyArg(line, 'localhost_prefix on|off'), ['on', 'off']))
      .at(-1) !== 'off';
  return (host) => {
    const searched = host.metrics
      .counter({ name: 'coredns_local_localhost_requests_total', help: 'Queries for localhost.<domain>.' })
      .with();
    const countSearched = (): void => void searched.value++;
    host.use((next) => (query, trail) => {
      const reply = answerLocally(query, answersPrefix);
      if (!reply) return next(query, trail);
      trail.dependOnConfiguration();
      trail.explain?.('local', 'the name belongs to the asker itself, so nothing else is consulted');
      if (isSearchedLocalhost(query.name) || query.name.endsWith('.localhost.')) trail.observe(countSearched);
      return reply;
    });
  };
};
