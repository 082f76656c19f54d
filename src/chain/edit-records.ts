import type { ResourceRecord } from '../wire/message.ts';
import type { Reply } from './reply.ts';
import type { Trail } from './trail.ts';

/**
 * Applies `change` to the records of all three sections. Where it has nothing to do it returns the record
 * itself, which lets the table count TTLs down. A changed SOA goes on following its zone's serial.
 */
export function editRecords(
  reply: Reply,
  trail: Trail,
  change: (record: ResourceRecord) => ResourceRecord,
): Reply {
  let touched = false;
  function edit(record: ResourceRecord): ResourceRecord {
    const result = change(record);
    if (result === record) return record;
    touched = true;
    const { soa, serialSource } = trail.dependencies;
    if (record === soa && serialSource) trail.followSerial(result, serialSource);
    return result;
  }
  const answer = reply.answer.map(edit);
  const authority = reply.authority.map(edit);
  const additional = reply.additional.map(edit);
  return touched ? { ...reply, answer, authority, additional } : reply;
}
