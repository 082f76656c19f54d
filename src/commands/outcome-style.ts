import type { Outcome } from '../admin/reports.ts';
import type { Style } from '../tools/common/terminal.ts';

export function styleOf(outcome: Outcome): Style {
  if (outcome === 'NOERROR') return 'green';
  return outcome === 'NXDOMAIN' || outcome === 'NODATA' ? 'yellow' : 'red';
}
