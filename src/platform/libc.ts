import { getSystemErrorName } from 'node:util';
import { messageOf } from '../base/errors.ts';
import { loadKoffi } from './c-function.ts';

export interface Poller {
  unref(): void;
  close(): void;
}

/** The socket calls that Node does not offer. Each returns -1 on failure, with the cause in `errno`. */
export interface Libc {
  socket(family: number, type: number, protocol: number): number;
  setsockopt(descriptor: number, level: number, option: number, value: Int32Array, size: number): number;
  bind(descriptor: number, address: Buffer, size: number): number;
  connect(descriptor: number, address: Buffer, size: number): number;
  accept4(descriptor: number, address: null, size: null, flags: number): number;
  ioctl(descriptor: number, request: number, result: Int32Array): number;
  getsockname(descriptor: number, address: Buffer, size: Uint32Array): number;
  close(descriptor: number): number;
  /** The copy is closed on exec. */
  duplicate(descriptor: number): number;
  send(descriptor: number, bytes: number, length: number, flags: number): number;
  recvmmsg(descriptor: number, headers: number, count: number, flags: number, timeout: number): number;
  sendmmsg(descriptor: number, headers: number, count: number, flags: number): number;
  /** Runs on Node's pool of threads, so `errno` does not tell why it failed. */
  sendmmsgLater(...call: [...Parameters<Libc['sendmmsg']>, (error: unknown, sent: number) => void]): void;
  interfaceIndex(name: string): number;
  errno(): number;
  /** User-space addresses fit in 53 bits. The memory must stay referenced while the kernel may use it. */
  addressOf(memory: ArrayBufferLike): number;
  whenReadable(descriptor: number, action: () => void): Poller;
}

/** The structure layouts in this folder are those of little-endian 64-bit Linux. */
const ARCHITECTURES = ['x64', 'arm64'];
const F_DUPFD_CLOEXEC = 1030;

/**
 * Node runs promises after each of its own callbacks, but not after koffi's, so they would wait for
 * the next timer. The undocumented call does it at once; an immediate costs a turn of the event loop.
 */
const runPromises: () => void =
  (process as { _tickCallback?: () => void })._tickCallback ?? (() => void setImmediate(() => {}));

const openPollers = new Set<Poller>();

/** A poller that fires while Node takes itself apart aborts the process. */
function closedAtExit(poller: Poller): Poller {
  openPollers.add(poller);
  return {
    unref: () => poller.unref(),
    close(): void {
      openPollers.delete(poller);
      poller.close();
    },
  };
}

function bindLibc(): Libc {
  if (process.platform !== 'linux' || !ARCHITECTURES.includes(process.arch)) {
    throw new Error(`batched sockets need Linux on x64 or arm64, not ${process.platform}/${process.arch}`);
  }
  const koffi = loadKoffi();
  const library = koffi.load(null);
  const fcntl = library.func('int fcntl(int, int, int)');
  const sendmmsg = library.func('int sendmmsg(int, uintptr_t, uint32_t, int)');
  process.once('exit', () => {
    for (const poller of openPollers) poller.close();
  });
  return {
    socket: library.func('int socket(int, int, int)'),
    setsockopt: library.func('int setsockopt(int, int, int, const void *, uint32_t)'),
    bind: library.func('int bind(int, const void *, uint32_t)'),
    connect: library.func('int connect(int, const void *, uint32_t)'),
    accept4: library.func('int accept4(int, void *, void *, int)'),
    ioctl: library.func('int ioctl(int, unsigned long, void *)'),
    getsockname: library.func('int getsockname(int, void *, void *)'),
    close: library.func('int close(int)'),
    duplicate: (descriptor) => fcntl(descriptor, F_DUPFD_CLOEXEC, 0),
    send: library.func('intptr_t send(int, uintptr_t, size_t, int)'),
    recvmmsg: library.func('int recvmmsg(int, uintptr_t, uint32_t, int, uintptr_t)'),
    sendmmsg,
    sendmmsgLater: sendmmsg.async,
    interfaceIndex: library.func('uint32_t if_nametoindex(const char *)'),
    errno: () => koffi.errno(),
    addressOf: (memory) => Number(koffi.address(memory)),
    whenReadable: (descriptor, action) =>
      closedAtExit(
        koffi.node.poll(descriptor, { readable: true }, () => {
          action();
          runPromises();
        }),
      ),
  };
}

let loaded: Libc | string | undefined;

/** The calls, or the reason why they cannot be had here. */
export function loadLibc(): Libc | string {
  try {
    loaded ??= bindLibc();
  } catch (error) {
    loaded = messageOf(error).split('\n', 1).join('');
  }
  return loaded;
}

/** The last failure, with the `code` that Node's own errors carry. */
export function systemError(libc: Libc, call: string): Error {
  const code = getSystemErrorName(-libc.errno());
  return Object.assign(new Error(`${call} ${code}`), { code });
}
