import { formatHostPort, parseAddress } from '../../base/address.ts';
import type { ForwardOptions } from '../../plugins/forward/options.ts';
import type { Target } from '../../upstream/settings.ts';
import { placeOf } from './configuration.ts';
import type { FindingList } from './findings.ts';

interface Quota {
  readonly fact: string;
  readonly maxRate: number;
}

const AWS_QUOTA = 'drops what exceeds 1,024 packets a second from one network interface';
const AWS: Quota = { fact: `is Amazon's resolver, which ${AWS_QUOTA}`, maxRate: 1000 };
const AWS_VPC: Quota = { fact: `may be the resolver of an Amazon VPC, which ${AWS_QUOTA}`, maxRate: 1000 };
const AZURE: Quota = {
  fact: "is Azure's resolver, which drops what exceeds 1,000 queries a second from one machine",
  maxRate: 1000,
};

const KNOWN = new Map([
  [parseAddress('169.254.169.253'), AWS],
  [parseAddress('fd00:ec2::253'), AWS],
  [parseAddress('168.63.129.16'), AZURE],
]);
/** A VPC's resolver is at the third address of its network, which is private and nearly always a /24 or larger. */
const THIRD_PRIVATE_ADDRESS = /^(10\.\d+|172\.(1[6-9]|2\d|3[01])|192\.168)\.\d+\.2$/;

function quotaOf({ host, port }: Target): Quota | undefined {
  if (port !== 53) return undefined;
  return KNOWN.get(parseAddress(host)) ?? (THIRD_PRIVATE_ADDRESS.test(host) ? AWS_VPC : undefined);
}

/** Goes by the addresses alone, and contacts nothing. */
export function suggestRateLimits(
  upstreams: readonly { readonly target: Target; readonly forward: ForwardOptions }[],
  notes: FindingList,
): void {
  const settled = new Set(
    upstreams.flatMap(({ target, forward }) =>
      Number.isFinite(forward.settings.maxRate) ? formatHostPort(target) : [],
    ),
  );
  for (const { target, forward } of upstreams) {
    const address = formatHostPort(target);
    const quota = quotaOf(target);
    if (!quota || settled.has(address)) continue;
    settled.add(address);
    notes.warn(
      'upstreams',
      `${address} (${target.file ?? placeOf(forward.line)}) ${quota.fact}, so one busy pod can make lookups fail for all`,
      `with truename, add "max_rate ${quota.maxRate}" to that "forward", divided by the replicas on one machine`,
    );
  }
}
