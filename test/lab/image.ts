import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Child, type Outcome, run } from './child.ts';
import type { NetworkNamespace } from './namespace.ts';
import { type Need, programPath } from './programs.ts';
import { releaseLater, scratchDirectory } from './resources.ts';
import { waitFor } from './waiting.ts';

const PROJECT = resolve(import.meta.dirname, '../..');

export const IMAGES: readonly Need[] = ['setpriv', 'setcap', 'dpkg-query', 'ldd', 'chroot'];

type Target = 'server' | 'node';

/** A target of the Dockerfile, made without a container engine. */
export interface Image {
  readonly root: string;
  readonly entryPoint: readonly string[];
  readonly user: number;
  readonly path: string;
}

function settingOf(target: Target, checkout: string, pattern: RegExp): string | undefined {
  const stages = readFileSync(join(checkout, 'Dockerfile'), 'utf8').split(/^(?=FROM )/m);
  return pattern.exec(stages.find((text) => text.startsWith(`FROM scratch AS ${target}\n`)) ?? '')?.[1];
}

export const entryPointOf = (target: Target, checkout: string = PROJECT): string[] =>
  JSON.parse(settingOf(target, checkout, /^ENTRYPOINT (.*)/m) ?? '');

async function assemble(target: Target, checkout: string): Promise<Image> {
  const root = scratchDirectory();
  await run([join(checkout, 'scripts/assemble-image.sh'), target, root]);
  await run(['cp', '-R', join(checkout, 'dist'), join(root, 'app')]);
  // This machine's Node stands in for the Dockerfile's, and may be too old for a flag.
  const isKnown = (word: string): boolean =>
    !word.startsWith('--') || process.allowedNodeEnvironmentFlags.has(word);
  return {
    root,
    entryPoint: entryPointOf(target, checkout).filter(isKnown),
    user: Number(settingOf(target, checkout, /^USER (\d+)/m) ?? 0),
    path: settingOf(target, checkout, /^ENV PATH=(.*)/m) ?? '',
  };
}

const images = new Map<string, Promise<Image>>();

/** The tag `previous` stands for the built checkout in TRUENAME_PREVIOUS. */
export function imageOf(name: string): Promise<Image> {
  const target = name.includes('truename-node') ? 'node' : 'server';
  const checkout = name.endsWith(':previous') ? (process.env.TRUENAME_PREVIOUS ?? '') : PROJECT;
  const image = images.get(target + checkout) ?? assemble(target, checkout);
  images.set(target + checkout, image);
  return image;
}

export interface ContainerSettings {
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** By absolute path inside. */
  readonly files: Readonly<Record<string, string>>;
  /** Writable directories of this machine, by absolute path inside. */
  readonly mounts?: Readonly<Record<string, string>>;
  readonly user: number;
  /** Such as `net_admin`. */
  readonly capabilities: readonly string[];
  readonly noNewPrivileges: boolean;
  readonly readOnlyRoot: boolean;
}

/** What a runtime does between creating the namespaces and starting the entry point. */
const ENTER = `
  root=$1; mode=$2; setpriv=$3; mounts=$4; shift 4
  mount --bind "$root" "$root"
  mount -t proc proc "$root/proc"
  mount -t tmpfs -o mode=755 tmpfs "$root/dev"
  mkdir -m 1777 "$root/dev/shm"; mkdir "$root/dev/runtime"
  for device in null urandom; do touch "$root/dev/$device"; mount --bind "/dev/$device" "$root/dev/$device"; done
  cp "$setpriv" $(ldd "$setpriv" | grep -o '/[^ ]*libcap[^ ]*') "$root/dev/runtime"
  mount --bind /etc/resolv.conf "$root/etc/resolv.conf"
  mount --bind "$root/run/xtables.lock" "$root/run/xtables.lock"
  for pair in $mounts; do
    mkdir -p -m 777 "\${pair#*=}" "$root\${pair%=*}"; mount --bind "\${pair#*=}" "$root\${pair%=*}"
  done
  mount -o "remount,bind,$mode" "$root"
  exec "$@"`;

/** An image's entry point as process 1 of its own root, with a pod's user and capabilities. */
export class Container {
  readonly root: string;
  /** The process outside that waits for it. Its output is the container's. */
  readonly monitor: Child;
  readonly pid: number;
  readonly #path: string;

  private constructor(root: string, monitor: Child, pid: number, path: string) {
    this.#path = path;
    this.root = root;
    this.monitor = monitor;
    this.pid = pid;
    releaseLater(() => this.stop('SIGKILL'));
  }

  static async start(
    image: Image,
    network: NetworkNamespace,
    settings: ContainerSettings,
  ): Promise<Container> {
    const root = join(scratchDirectory(), 'root');
    await run(['cp', '--archive', '--link', image.root, root]);
    await run(['chmod', '755', root]);
    for (const directory of ['proc', 'dev']) mkdirSync(join(root, directory));
    for (const [path, text] of Object.entries({
      '/etc/resolv.conf': '',
      '/run/xtables.lock': '',
      ...settings.files,
    })) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), text);
    }
    const { user, capabilities, env } = settings;
    const variables = Object.entries({ PATH: image.path, LD_LIBRARY_PATH: '/dev/runtime', ...env });
    const monitor = network.spawn([
      ...['unshare', '--mount', '--pid', '--fork', '--kill-child'],
      ...['sh', '-ec', ENTER, 'sh', root, settings.readOnlyRoot ? 'ro' : 'rw', programPath('setpriv')],
      Object.entries(settings.mounts ?? {})
        .map((pair) => pair.join('='))
        .join(' '),
      ...['env', '-i', ...variables.map((pair) => pair.join('=')), programPath('chroot'), root],
      ...['/dev/runtime/setpriv', `--reuid=${user}`, `--regid=${user}`, '--clear-groups', '--inh-caps=-all'],
      `--bounding-set=-all${capabilities.map((name) => `,+${name}`).join('')}`,
      ...(settings.noNewPrivileges ? ['--no-new-privs'] : []),
      ...image.entryPoint,
      ...settings.args,
    ]);
    const children = `/proc/${monitor.pid}/task/${monitor.pid}/children`;
    const pid = await waitFor('a container', () => Number(readFileSync(children, 'utf8')), { interval: 5 });
    return new Container(root, monitor, pid, image.path);
  }

  stop(signal: NodeJS.Signals): Promise<Outcome> {
    try {
      if (this.monitor.isRunning) process.kill(this.pid, signal);
    } catch {
      // It has just ended by itself.
    }
    return this.monitor.exited;
  }

  /** Runs one of the image's programs among the container's files. */
  exec(command: readonly string[]): Promise<Outcome> {
    return new Child(['chroot', `/proc/${this.pid}/root`, ...command], { env: { PATH: this.#path } }).exited;
  }

  /** A line of /proc/PID/status, such as `CapEff`. */
  status(field: string): string | undefined {
    return new RegExp(`^${field}:\\s*(\\S+)`, 'm').exec(
      readFileSync(`/proc/${this.pid}/status`, 'utf8'),
    )?.[1];
  }
}
