import { hostname } from 'node:os';
import { type HostPort, parseHostPort } from '../../base/address.ts';
import { VERSION } from '../../base/package-version.ts';
import {
  badValue,
  firstArg,
  leadingArgs,
  readInteger,
  readOptions,
  switchOn,
} from '../../corefile/arguments.ts';
import { type Directive, warnAbout } from '../../corefile/directive.ts';

const MESSAGES_PER_QUEUE = 10_000;
/** What a socket's address holds on Linux. */
const MAX_PATH_BYTES = 107;

/** Plain data. Lines with equal ones share a connection. */
export interface Destination {
  /** As written. */
  readonly title: string;
  readonly address: HostPort | { readonly path: string };
  readonly tls: 'verified' | 'unverified' | undefined;
  readonly maxMessages: number;
}

export interface TapOptions {
  readonly destination: Destination;
  readonly isFull: boolean;
  readonly identity: string;
  readonly version: string;
  readonly extra: string;
}

function readAddress(line: Directive, text: string): Destination['address'] {
  const authority = /^(?:tcp|tls):\/\/([^/]*)/.exec(text)?.[1];
  if (authority === undefined) {
    const path = text.replace(/^unix:\/\//, '');
    if (path === '' || Buffer.byteLength(path) > MAX_PATH_BYTES)
      throw badValue(line, text, `a socket's path of at most ${MAX_PATH_BYTES} bytes`);
    // As in Go, this is the abstract namespace.
    return { path: path.replace(/^@/, '\0') };
  }
  const address = parseHostPort(authority);
  if (!address?.port) throw badValue(line, text, 'a host with a port, such as tcp://10.0.0.9:6000');
  return { host: address.host || 'localhost', port: address.port };
}

export function readTap(line: Directive): TapOptions {
  const [title = '', mode, buffer = '1', queue = '1'] = leadingArgs(
    line,
    1,
    4,
    'dnstap SOCKET [full] [BUFFER] [QUEUE]',
  );
  if (mode !== undefined && mode !== 'full')
    warnAbout(
      line,
      `${JSON.stringify(mode)} has no effect, and messages are left out`,
      'write "full" to have them',
    );
  // The kernel sizes the socket's buffer by itself.
  readInteger(line, buffer, 1, 1024);
  const texts = { identity: hostname(), version: `truename-${VERSION}`, extra: '' };
  let skipsVerifying = false;
  const readText = (option: Directive): void => {
    texts[option.name as keyof typeof texts] = firstArg(option, `${option.name} TEXT`);
  };
  const readers = {
    identity: readText,
    version: readText,
    extra: readText,
    skipverify: (option: Directive) => (skipsVerifying = switchOn(option)),
  };
  const options = line.options.filter((option) => {
    if (Object.hasOwn(readers, option.name)) return true;
    warnAbout(option, `the unknown option ${JSON.stringify(option.name)} has no effect`, 'remove it');
    return false;
  });
  readOptions({ ...line, options }, readers);
  const destination: Destination = {
    title,
    address: readAddress(line, title),
    tls: title.startsWith('tls://') ? (skipsVerifying ? 'unverified' : 'verified') : undefined,
    maxMessages: readInteger(line, queue, 1, 4096) * MESSAGES_PER_QUEUE,
  };
  return { destination, isFull: mode === 'full', ...texts };
}
