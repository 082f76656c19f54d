import { expect, it } from 'vitest';
import { SERVER_COMMAND, SERVER_IS_COREDNS } from '../lab/dns-server.ts';
import { CONTROL_PLANE, NAMESPACES } from '../lab/programs.ts';
import { describeWith } from '../lab/suite.ts';

/** A suite that judges whichever server TRUENAME_SERVER_COMMAND names, from outside, as a client would. */
export function describeServer(title: string, body: () => void): void {
  describeWith([...CONTROL_PLANE, ...NAMESPACES, ...SERVER_COMMAND.slice(0, 1)], title, body);
}

/**
 * `it` for a case that CoreDNS 1.8.4 gets wrong, or that we answer differently on purpose. On CoreDNS
 * an assertion must fail, which proves that it bites.
 */
export function unlikeCoreDns(reason: string): (title: string, test: () => Promise<void>) => void {
  if (!SERVER_IS_COREDNS) return it;
  return (title, test) =>
    it(`${title} [CoreDNS ${reason}]`, () => expect(test()).rejects.toHaveProperty('name', 'AssertionError'));
}
