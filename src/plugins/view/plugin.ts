import { CLIENT_USE, LABEL_COLLECTOR, LABEL_PROVIDER, type LabelProvider } from '../../chain/capabilities.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import { QUERY_FUNCTIONS, type QueryContext, readExpression } from '../../chain/query-functions.ts';
import type { Trail } from '../../chain/trail.ts';
import { onlyArg, readEach, readOptions } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { wordsOf } from '../../corefile/directive.ts';
import type { Expression } from '../../lang/expression/expression.ts';
import { ExpressionError } from '../../lang/expression/values.ts';

interface Condition {
  readonly line: Directive;
  readonly expression: Expression<QueryContext>;
}

export const configure: Configure = (directives, block) => {
  const views = readEach(directives, (directive) => ({
    name: onlyArg(directive, 'view NAME'),
    conditions: readConditions(directive, block),
  }));
  const name = views.at(-1)?.name as string;
  const conditions = views.flatMap((view) => view.conditions);
  const readsAddress = directives.flatMap(wordsOf).some((word) => word.includes('client_ip'));
  block.publish(CLIENT_USE, readsAddress ? 'judged' : 'read');
  let collectLabels: LabelProvider | undefined;

  block.settings.view = {
    name,
    matches(query: Query, trail: Trail): boolean {
      // This block's labels must not be seen by the next one that is tried.
      const { labels } = trail;
      trail.labels = undefined;
      collectLabels?.(query, trail);
      const matches = conditions.every((condition) => holds(condition, query, trail));
      trail.labels = labels;
      trail.explain?.('view', `${JSON.stringify(name)} ${matches ? 'takes' : 'does not take'} this query`);
      return matches;
    },
  };

  return (host) => {
    host.provide(LABEL_PROVIDER, (_, trail) => trail.setLabel('view/name', () => name));
    // `metadata` starts after this plugin, so its collector is looked up on first use.
    collectLabels = (query, trail) => {
      [collectLabels] = host.provided(LABEL_COLLECTOR);
      collectLabels?.(query, trail);
    };
  };
};

function readConditions(directive: Directive, block: Block): Condition[] {
  if (directive.options.length === 0) block.warn(directive, 'it takes every query', 'add an "expr"');
  const conditions: Condition[] = [];
  const expr = (line: Directive): void => {
    const expression = readExpression(line, line.args, QUERY_FUNCTIONS);
    if ((expression.type ?? 'bool') !== 'bool') {
      block.warn(line, `it gives ${expression.type}, so the block can never match`, 'write a comparison');
    }
    if (/\bmetadata\s*\(/.test(line.args.join(' ')) && !block.directives.includes('metadata')) {
      block.warn(line, 'every label is empty here', 'add "metadata" to this block');
    }
    conditions.push({ line, expression });
  };
  readEach(directive.options, (line) => readOptions({ ...directive, options: [line] }, { expr }));
  return conditions;
}

/** As in CoreDNS, an expression that fails is false. */
function holds({ line, expression }: Condition, query: Query, trail: Trail): boolean {
  try {
    return expression.evaluate({ query, trail }) === true;
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    trail.explain?.('view', `the expression at ${line.file}:${line.line} failed: ${error.message}`);
    return false;
  }
}
