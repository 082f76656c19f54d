import { classNames, typeNames } from '../../wire/mnemonics.ts';
import { parseLowerName } from '../../wire/name.ts';
import type { StubQuery } from './stub-resolver.ts';

interface LogLine {
  /** The container that `kubectl logs --prefix` names, or empty. */
  readonly origin: string;
  /** Without a JSON wrapping. */
  readonly text: string;
}

interface LoggedQuery extends Required<StubQuery> {
  /** Empty if the line does not give it. */
  readonly rcode: string;
}

/** The quoted part of `{common}`. Spreadsheets and some log shippers double the quotes. */
const QUERY =
  /"(\w+)\s+(\w+)\s+((?:\\.|[^\s\\])+)\s+(udp|tcp)\s+\d+\s+(true|false)\s+(\d+)"+(?:\s+([A-Z]+)\b)?/i;
/** Where our JSON form, Docker's, and most log shippers' put the line. */
const TEXT_FIELD = /"(?:msg|log|message|textPayload)"\s*:\s*("(?:\\.|[^"\\])*")/;
const MAX_WRAPPINGS = 2;
/** What the log gives as the buffer size of a UDP query without EDNS. */
const SIZE_WITHOUT_EDNS = '512';

/** Takes off what `kubectl logs`, a container runtime and `-log-format json` put around a line. */
export function unwrap(line: string): LogLine {
  const origin = /^\[(pod\/[^\]\s]{1,400})\]/.exec(line)?.[1] ?? '';
  let text = line;
  for (let depth = 0; depth < MAX_WRAPPINGS; depth++) text = textInJson(text) ?? text;
  return { origin, text };
}

/** Only the field is parsed, since an exported log may spread one object over many lines. */
function textInJson(line: string): string | undefined {
  const literal = TEXT_FIELD.exec(line)?.[1];
  try {
    return literal && (JSON.parse(literal) as string).trim();
  } catch {
    return undefined;
  }
}

/** Undefined unless the text has a query as `log` writes it by default. */
export function parseLoggedQuery(text: string): LoggedQuery | undefined {
  const match = QUERY.exec(text);
  if (!match) return undefined;
  const [, typeText = '', classText = '', nameText = '', protocol = '', dnssec = '', size, rcode = ''] =
    match;
  const name = parseLowerName(nameText);
  const type = typeNames.parse(typeText);
  const asked = classNames.parse(classText);
  if (name === undefined || type === undefined || asked === undefined) return undefined;
  const dnssecOk = dnssec.toLowerCase() === 'true';
  const edns = dnssecOk || size !== SIZE_WITHOUT_EDNS;
  return { name, type, class: asked, edns, dnssecOk, tcp: protocol.toLowerCase() === 'tcp', rcode };
}
