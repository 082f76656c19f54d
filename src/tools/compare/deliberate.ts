import { CACHE_RULES } from './rules/cache.ts';
import { CLUSTER_RULES } from './rules/cluster.ts';
import { EDITED_REPLY_RULES } from './rules/edited-replies.ts';
import { LOCAL_DATA_RULES } from './rules/local-data.ts';
import type { Case } from './rules/rule.ts';

/** The one list of deliberate differences that show in a reply. The tests against CoreDNS use it too. */
const RULES = Object.entries({
  ...CLUSTER_RULES,
  ...CACHE_RULES,
  ...LOCAL_DATA_RULES,
  ...EDITED_REPLY_RULES,
});

/** Why truename differs from CoreDNS here on purpose. Undefined if it does not. */
export function deliberateReason(difference: Case): string | undefined {
  return RULES.find(([, applies]) => applies(difference))?.[0];
}
