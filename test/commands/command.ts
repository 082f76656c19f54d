import { Child, type ChildOptions, type Outcome } from '../lab/child.ts';
import { type DnsServer, TRUENAME } from '../lab/dns-server.ts';
import type { NetworkNamespace } from '../lab/namespace.ts';
import { scratchDirectory } from '../lab/resources.ts';

export interface CommandOptions extends ChildOptions {
  readonly namespace?: NetworkNamespace;
  /** Written to its working directory. */
  readonly files?: Readonly<Record<string, string>>;
}

/** Starts the built CLI. Unless told otherwise it finds no admin socket, so no other test's server. */
export function launch(
  args: readonly string[],
  { namespace, files, ...options }: CommandOptions = {},
): Child {
  const cwd = scratchDirectory(files);
  const settings = { cwd, ...options, env: { TRUENAME_ADMIN_DIR: cwd, ...options.env } };
  const command = [...TRUENAME, ...args];
  return namespace ? namespace.spawn(command, settings) : new Child(command, settings);
}

export const truename = (...given: Parameters<typeof launch>): Promise<Outcome> => launch(...given).exited;

export const addressOf = ({ address }: DnsServer): string => `${address.host}:${address.port}`;

export const metricsOf = ({ address, ports }: DnsServer): string => `http://${address.host}:${ports.metrics}`;

export const logLine = (type: string, name: string, rcode = 'NOERROR'): string =>
  `[INFO] 10.244.1.7:40312 - 811 "${type} IN ${name} udp 44 false 512" ${rcode} qr,aa,rd 86 0.000091s`;
