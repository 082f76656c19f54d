import type { Fields } from '../base/json-fields.ts';

export type LabelSelector = (labels: Fields) => boolean;

const KEY = '[A-Za-z0-9][\\w./-]*';
const PRESENCE = new RegExp(`^(!?) ?(${KEY})$`);
const EQUALITY = new RegExp(`^(${KEY}) ?(!=|==?) ?([\\w.-]*)$`);
const MEMBERSHIP = new RegExp(`^(${KEY}) (in|notin) ?\\(([\\w., -]*)\\)$`);
const MAX_LENGTH = 4096;

function oneOf(key: string, values: readonly string[], wanted: boolean): LabelSelector {
  return (labels) => (Object.hasOwn(labels, key) && values.includes(String(labels[key]))) === wanted;
}

function parseRequirement(text: string): LabelSelector | undefined {
  const [, negation, present] = PRESENCE.exec(text) ?? [];
  if (present) return (labels) => Object.hasOwn(labels, present) === (negation === '');
  const [, key, operator, operand = ''] = EQUALITY.exec(text) ?? MEMBERSHIP.exec(text) ?? [];
  if (!key) return undefined;
  const values = operand.split(',').map((value) => value.trim());
  if (values.some((value) => value.includes(' '))) return undefined;
  return oneOf(key, values, operator !== '!=' && operator !== 'notin');
}

export function requirementsOf(selector: string): string[] {
  const text = selector.replace(/\s+/g, ' ').trim();
  return text === '' ? [] : text.split(/,(?![^(]*\))/).map((part) => part.trim());
}

/** Reads Kubernetes' syntax, such as `env in (qa, live),!draft`. The empty selector selects everything. */
export function parseLabelSelector(text: string): LabelSelector | undefined {
  if (text.length > MAX_LENGTH) return undefined;
  const requirements = requirementsOf(text).map(parseRequirement);
  if (requirements.includes(undefined)) return undefined;
  return (labels) => requirements.every((matches) => matches?.(labels));
}
