import { Flag, RecordType } from '../../src/wire/constants.ts';
import type { ResourceRecord } from '../../src/wire/message.ts';
import { type Answer, linesOf, rcodeOf } from '../../test/support/dns-client.ts';
import type { Probe } from './questions.ts';
import type { Survey } from './survey.ts';

/** All that a client can see of a reply, as text that can be compared. */
export interface Seen {
  readonly rcode: string;
  readonly flags: string;
  readonly answer: string;
  readonly authority: string;
  readonly additional: string;
  readonly edns: string;
}

export interface Difference {
  readonly survey: Survey;
  readonly probe: Probe;
  readonly field: keyof Seen;
  readonly ours: Seen;
  readonly theirs: Seen;
}

const EXTENDED_ERROR = 15;

function textOf(records: readonly ResourceRecord[]): string {
  const lines = linesOf(records).map((line, index) => {
    const words = line.split(/\s+/);
    // A cluster zone's serial is the time of its last change, as each server saw it.
    if (records[index]?.type === RecordType.SOA && words[6]?.length === 10) words[6] = 'SERIAL';
    // `whoami` gives the client's port.
    if (records[index]?.type === RecordType.SRV && words[7] === '.') words[6] = 'PORT';
    return words.join(' ');
  });
  return lines.sort().join(' | ');
}

/** Undefined stands for no reply. Extended errors are left out: only we send them. */
export function seenOf(reply: Answer | undefined): Seen {
  if (!reply) return { rcode: 'no reply', flags: '', answer: '', authority: '', additional: '', edns: '' };
  const { edns } = reply;
  const options = edns?.options.filter(({ code }) => code !== EXTENDED_ERROR);
  return {
    rcode: rcodeOf(reply),
    flags: Object.entries(Flag)
      .flatMap(([name, bit]) => (reply.flags & bit ? [name] : []))
      .join(' '),
    answer: textOf(reply.answer),
    authority: textOf(reply.authority),
    additional: textOf(reply.additional),
    edns: edns ? JSON.stringify({ ...edns, options }) : '',
  };
}

/** With another rcode, nothing else is worth comparing. */
export function differingFields(ours: Seen, theirs: Seen): (keyof Seen)[] {
  if (ours.rcode !== theirs.rcode) return ['rcode'];
  return (Object.keys(ours) as (keyof Seen)[]).filter((field) => ours[field] !== theirs[field]);
}
