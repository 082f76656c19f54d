import { display, isArray, isMap, type Value, wrongType } from '../expression/values.ts';

export type StructMember = (...args: Value[]) => Value;

/**
 * A Go struct. Its members are worked out only when read, which matters for those that read the
 * client. To everything but field access it is an empty map.
 */
export class Struct extends Map<string, Value> {
  readonly member: (name: string) => StructMember | undefined;

  constructor(member: (name: string) => StructMember | undefined) {
    super();
    this.member = member;
  }
}

export function structOf(members: Readonly<Record<string, StructMember>>): Struct {
  return new Struct((name) => (Object.hasOwn(members, name) ? members[name] : undefined));
}

/** Zero, nil and whatever is empty are false. */
export function isTrue(value: Value): boolean {
  if (value instanceof Struct) return true;
  if (isMap(value)) return value.size > 0;
  return isArray(value) ? value.length > 0 : Boolean(value);
}

export function textOf(value: Value): string {
  if (value instanceof Struct) throw wrongType(value, 'one field of the struct');
  return value === null ? '<no value>' : display(value);
}
