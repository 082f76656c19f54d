import type { Configure } from '../../chain/plugin.ts';
import { onlyOne, readOptions, switchOn } from '../../corefile/arguments.ts';
import { answerLocally, isSearchedLocalhost } from './zones.ts';

export const configure: Configure = (directives) => {
  const directive = onlyOne(directives);
  switchOn(directive);
  readOptions(directive, {});
  return (host) => {
    const searched = host.metrics
      .counter({ name: 'coredns_local_localhost_requests_total', help: 'Queries for localhost.<domain>.' })
      .with();
    const countSearched = (): void => void searched.value++;
    host.use((next) => (query, trail) => {
      const reply = answerLocally(query);
      if (!reply) return next(query, trail);
      trail.dependOnConfiguration();
      trail.explain?.('local', 'the name belongs to the asker itself, so nothing else is consulted');
      if (isSearchedLocalhost(query.name)) trail.observe(countSearched);
      return reply;
    });
  };
};
