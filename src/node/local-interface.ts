import { isIPv6 } from 'node:net';
import { parseAddress } from '../base/address.ts';
import { runProgram } from './run-program.ts';
import { SetupError } from './setup-errors.ts';

interface Link {
  readonly ifname: string;
  readonly flags: readonly string[];
  readonly addr_info?: readonly { readonly local?: string }[];
}

async function ip(...args: string[]): Promise<void> {
  const { status, complaint } = await runProgram('ip', args);
  if (status !== 0) throw new SetupError('interface_add', `cannot run "ip ${args.join(' ')}": ${complaint}`);
}

async function findLink(name: string): Promise<Link | undefined> {
  const { status, output, complaint } = await runProgram('ip', ['-json', 'address', 'show', 'dev', name]);
  if (status === 0) return (JSON.parse(output) as Link[])[0];
  if (complaint.includes('does not exist')) return undefined;
  throw new SetupError('interface_check', `cannot look at the interface ${name}: ${complaint}`);
}

async function addLink(name: string): Promise<void> {
  // Some kernels are built without the dummy type. A bridge with no ports holds addresses just as well.
  await ip('link', 'add', 'name', name, 'type', 'dummy').catch(() =>
    ip('link', 'add', 'name', name, 'type', 'bridge'),
  );
}

/** Makes sure that the interface is up and holds `addresses`. Tells whether anything was missing. */
export async function ensureInterface(name: string, addresses: readonly string[]): Promise<boolean> {
  const link = await findLink(name);
  if (!link) await addLink(name);
  const isUp = link?.flags.includes('UP') ?? false;
  if (!isUp) await ip('link', 'set', 'dev', name, 'up');

  const held = new Set(link?.addr_info?.map(({ local }) => parseAddress(local ?? '')));
  const missing = addresses.filter((address) => !held.has(parseAddress(address)));
  for (const address of missing) {
    // An IPv6 address must be usable at once, and never be picked as the source of the node's own traffic.
    const options = isIPv6(address) ? ['nodad', 'preferred_lft', '0'] : [];
    await ip('address', 'replace', address, 'dev', name, ...options);
  }
  return !isUp || missing.length > 0;
}

/** An interface that holds other addresses too is someone else's, such as `lo`, and only loses ours. */
export async function removeInterface(name: string, addresses: readonly string[]): Promise<void> {
  const link = await findLink(name);
  if (!link) return;
  const ours = new Set(addresses.map(parseAddress));
  const held = (link.addr_info ?? []).flatMap(({ local }) => (local && !/^fe80:/.test(local) ? [local] : []));
  const toRemove = held.filter((address) => ours.has(parseAddress(address)));
  if (toRemove.length === held.length) return ip('link', 'delete', 'dev', name);
  for (const address of toRemove) {
    await ip('address', 'delete', `${address}/${isIPv6(address) ? 128 : 32}`, 'dev', name);
  }
}
