import { hostname } from 'node:os';
import { type HostPort, parseHostPort } from '../../base/address.ts';
import { messageOf } from '../../base/errors.ts';
import { VERSION } from '../../base/package-version.ts';
import { type Block, locate } from '../../chain/plugin.ts';
import {
  badValue,
  expectArgs,
  firstArg,
  leadingArgs,
  readInteger,
  readOptions,
} from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { readPem } from '../../net/credentials.ts';

const MESSAGES_PER_QUEUE = 10_000;
/** What a socket's address holds on Linux. */
const MAX_PATH_BYTES = 107;

/** Plain data. Lines with equal ones share their connections. */
export interface TapAddress {
  /** As written. */
  readonly title: string;
  readonly address: HostPort | { readonly path: string };
  readonly tls: 'verified' | 'unverified' | undefined;
  readonly maxMessages: number;
  /** Set if readers connect to this server: the PEM text that `tls://` takes. */
  readonly listens?: { readonly cert?: string; readonly key?: string; readonly ca?: string };
}

export interface TapOptions {
  readonly destination: TapAddress;
  readonly isFull: boolean;
  readonly identity: string;
  readonly version: string;
  readonly extra: string;
}

/** Gives what was wanted instead, if `text` is no address. */
function parseSocket(text: string): TapAddress['address'] | string {
  const authority = /^(?:tcp|tls):\/\/([^/]*)/.exec(text)?.[1];
  if (authority === undefined) {
    const path = text.replace(/^unix:\/\//, '');
    if (path === '' || Buffer.byteLength(path) > MAX_PATH_BYTES)
      return `a socket's path of at most ${MAX_PATH_BYTES} bytes`;
    // As in Go, this is the abstract namespace.
    return { path: path.replace(/^@/, '\0') };
  }
  const address = parseHostPort(authority);
  return address?.port ? address : 'a host with a port, such as tcp://10.0.0.9:6000';
}

function readCertificates(line: Directive, block: Block): NonNullable<TapAddress['listens']> {
  const paths = expectArgs(line, 2, 3, 'tls CERT KEY [CA]');
  try {
    const [cert = '', key = '', ca] = paths.map((path) => readPem(locate(path, block)));
    process.getBuiltinModule('node:tls').createSecureContext({ cert, key });
    return { cert, key, ...(ca && { ca }) };
  } catch (error) {
    throw new CorefileError(line, messageOf(error), 'give a certificate and its key as PEM files');
  }
}

/** Undefined for an address that is none, which CoreDNS takes for a reader that is never there. */
export function readTap(written: Directive, block: Block): TapOptions | undefined {
  const isListener = written.args[0] === 'listen';
  const line = { ...written, args: written.args.slice(Number(isListener)) };
  const usage = isListener ? 'dnstap listen SOCKET [full]' : 'dnstap SOCKET [full] [BUFFER] [QUEUE]';
  const [title = '', mode, buffer = '1', queue = '1'] = leadingArgs(line, 1, isListener ? 2 : 4, usage);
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
  let certificates: TapAddress['listens'];
  const readText = (option: Directive): void => {
    texts[option.name as keyof typeof texts] = firstArg(option, `${option.name} TEXT`);
  };
  const readers = {
    identity: readText,
    version: readText,
    extra: readText,
    tls: (option: Directive) => {
      if (isListener) certificates = readCertificates(option, block);
      else warnAbout(option, '"tls" has no effect without "listen"', 'remove it');
    },
    skipverify: (option: Directive) => {
      leadingArgs(option, 0, 0, 'skipverify');
      skipsVerifying = true;
    },
  };
  const options = line.options.filter((option) => {
    if (Object.hasOwn(readers, option.name)) return true;
    warnAbout(option, `the unknown option ${JSON.stringify(option.name)} has no effect`, 'remove it');
    return false;
  });
  readOptions({ ...line, options }, readers);
  if (isListener && title.startsWith('tls://') && !certificates)
    throw new CorefileError(line, 'it has no certificate to listen with', 'add "tls CERT KEY"');
  const address = parseSocket(title);
  if (typeof address === 'string') {
    if (isListener) throw badValue(line, title, address);
    warnAbout(
      line,
      `no reader can be at ${JSON.stringify(title)}, so nothing is recorded`,
      `give ${address}`,
    );
    return undefined;
  }
  const destination: TapAddress = {
    title,
    address,
    tls: title.startsWith('tls://') ? (skipsVerifying ? 'unverified' : 'verified') : undefined,
    maxMessages: readInteger(line, queue, 1, 4096) * MESSAGES_PER_QUEUE,
    ...(isListener && { listens: certificates ?? {} }),
  };
  return { destination, isFull: mode === 'full', ...texts };
}
