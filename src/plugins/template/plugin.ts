import { CLIENT_USE } from '../../chain/capabilities.ts';
import type { Configure } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import { failure } from '../../chain/reply.ts';
import type { Handler, Trail } from '../../chain/trail.ts';
import { readEach } from '../../corefile/arguments.ts';
import { wordsOf } from '../../corefile/directive.ts';
import { ExpressionError } from '../../lang/expression/values.ts';
import { ExtendedError, Rcode, RecordClass, RecordType } from '../../wire/constants.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import { answer, intendedFailure } from './answer.ts';
import { type Counters, makeCounters } from './counters.ts';
import { type Match, sealGroup } from './match.ts';
import { readTemplate, type Template } from './options.ts';

const READS_CLIENT = /^(?:expr|var)$|\.(?:Remote|Message)/;

export const configure: Configure = (directives, block) => {
  const templates = readEach(directives, (directive) => readTemplate(directive, block));
  block.publish(
    CLIENT_USE,
    directives.flatMap(wordsOf).some((word) => READS_CLIENT.test(word)) ? 'read' : 'ignored',
  );
  return (host) => host.use((next) => serve(templates, makeCounters(host.metrics), next));
};

function serve(templates: readonly Template[], counters: Counters, next: Handler): Handler {
  return (query, trail) => {
    for (const template of templates) {
      const zone = coversKind(template, query) ? closestZone(query.name, template.zones) : undefined;
      if (!zone) continue;
      const match = matchName(template, zone, query, trail);
      const verdict = match ? checkConditions(template, match) : false;
      if (verdict instanceof ExpressionError) {
        trail.doNotStore();
        const reason = `a template's expression failed: ${verdict.message}`;
        return failure('template', Rcode.SERVFAIL, ExtendedError.OTHER, reason);
      }
      if (match && verdict) {
        trail.explain?.('template', `the template at ${template.place} matches`);
        trail.dependOnConfiguration();
        return answer(template, match, counters);
      }
      if (!closestZone(query.name, template.fallthrough)) {
        trail.explain?.(
          'template',
          `the template at ${template.place} does not match, and has no fallthrough`,
        );
        trail.dependOnConfiguration();
        return intendedFailure('no template matches the name');
      }
      trail.explain?.('template', `the template at ${template.place} does not match, and falls through`);
    }
    return next(query, trail);
  };
}

/** ANY matches everything, in the template as in the query. */
function coversKind(template: Template, query: Query): boolean {
  return (
    (template.type === query.type || template.type === RecordType.ANY || query.type === RecordType.ANY) &&
    (template.class === query.class || template.class === RecordClass.ANY || query.class === RecordClass.ANY)
  );
}

function matchName(template: Template, zone: LowerName, query: Query, trail: Trail): Match | undefined {
  const { name } = query;
  let groups: string[] | undefined = template.patterns.length === 0 ? [name] : undefined;
  const pattern = template.patterns.find((candidate) => {
    groups = candidate.match(name);
    return groups !== undefined;
  });
  if (!groups) return undefined;
  return {
    query,
    trail,
    zone,
    pattern,
    groups: name.includes('\\') ? groups.map(sealGroup) : groups,
    class: query.class === RecordClass.ANY ? template.class : query.class,
    type: query.type === RecordType.ANY ? template.type : query.type,
    variables: new Map(),
  };
}

/** Works out the variables into `match` first. */
function checkConditions({ variables, conditions }: Template, match: Match): boolean | ExpressionError {
  try {
    for (const [name, expression] of variables) {
      match.variables.set(name, expression.evaluate(match, [...match.variables.values()]));
    }
    return conditions.every((condition) => condition.evaluate(match, [...match.variables.values()]) === true);
  } catch (error) {
    if (error instanceof ExpressionError) return error;
    throw error;
  }
}
