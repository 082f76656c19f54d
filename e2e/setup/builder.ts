import { join } from 'node:path';
import { type Command, run } from '../../test/lab/child.ts';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { CACHE, cached, PROJECT, runScript, withOwnMounts } from './cache.ts';

/** A chroot needs no cgroup and no network of its own, so the machine's are left alone. */
const BUILDAH = [
  ...['env', 'BUILDAH_ISOLATION=chroot', 'buildah', '--storage-driver=overlay'],
  ...[`--root=${join(CACHE, 'storage')}`, `--runroot=${join(CACHE, 'storage-run')}`],
];
/** Without timestamps, the same files make the same layer. */
const BUILD = ['build', '--quiet', '--layers', '--timestamp=0', '--pull-never', '--format=docker'];

const BASE_DOCKERFILE = `FROM scratch
COPY root /
ENV PATH=/opt/node/bin:/usr/sbin:/usr/bin NODE_EXTRA_CA_CERTS=/opt/authorities.crt`;

/** A program with a file capability ignores $ORIGIN, so Node is told the absolute path of its libraries. */
const AMD64_ROOT = `
  mmdebstrap --quiet --variant=apt bookworm root
  micromamba create -y -q --always-copy -p "$PWD/root/opt/node" -c conda-forge nodejs=24
  patchelf --force-rpath --set-rpath /opt/node/lib root/opt/node/bin/node
  find root/opt/node/lib -maxdepth 1 -type f -name '*.so*' -size +1k \\
    -exec patchelf --force-rpath --set-rpath /opt/node/lib {} ';'
  cp /etc/ssl/certs/ca-certificates.crt root/opt/authorities.crt`;

/** Not every mirror of conda-forge has a Node for arm64, so it is Debian 13's. npm is the same everywhere. */
const ARM64_ROOT = `
  mmdebstrap --quiet --variant=apt --arch=arm64 --skip=check/qemu,chroot/mount --include=nodejs trixie root
  mkdir -p root/opt/node/bin
  cp -R "$(npm root --global)/npm" root/opt/node/
  ln -s ../npm/bin/npm-cli.js root/opt/node/bin/npm
  cp /etc/ssl/certs/ca-certificates.crt root/opt/authorities.crt`;

const BASES = {
  amd64: { tag: 'localhost/base', root: AMD64_ROOT },
  arm64: { tag: 'localhost/base-arm64', root: ARM64_ROOT },
} as const;

export type Architecture = keyof typeof BASES;
export type Target = 'server' | 'node';

/** Builds images with buildah, into the cache. */
export class Builder {
  readonly #architecture: Architecture;
  readonly #within: Command;

  /** Commands that follow `within` must be able to run programs of that architecture. */
  constructor(architecture: Architecture = 'amd64', within: Command = []) {
    this.#architecture = architecture;
    this.#within = within;
  }

  buildah(...args: readonly string[]): Promise<string> {
    // In a user namespace, an overlay cannot rename a directory without this, and dpkg does.
    const storage = this.#within.length > 0 ? ['--storage-opt=overlay.mountopt=userxattr'] : [];
    return run([...this.#within, ...withOwnMounts([...BUILDAH, ...storage, ...args])]);
  }

  /** Builds an image of what `script` leaves in its directory, unless that has been done. */
  async fromScript(tag: string, dockerfile: string, script: string, inputs: unknown = []): Promise<void> {
    const name = /([^/:]+)(:.*)?$/.exec(tag)?.[1];
    await cached(`image-${name}`, [dockerfile, script, inputs], async (directory) => {
      const withDockerfile = `${script}\nprintf %s "$DOCKERFILE" >Dockerfile`;
      await runScript(withDockerfile, directory, { DOCKERFILE: dockerfile }, this.#within);
      await this.buildah(...BUILD, `--platform=linux/${this.#architecture}`, `--tag=${tag}`, directory);
      await runScript('rm -r ./*', directory);
    });
  }

  /** Builds a target of the project's Dockerfile. */
  async fromDockerfile(target: Target, ...flags: readonly string[]): Promise<void> {
    const bases = [`--build-arg=NODE_IMAGE=${await this.#nodeImage()}`];
    // Debian 12's buildah lets --platform override a stage's own, so the compiler's stage is given its base instead.
    if (this.#architecture !== 'amd64') bases.push(`--from=${await new Builder().#nodeImage()}`);
    await this.buildah(...BUILD, ...bases, `--target=${target}`, ...flags, PROJECT);
  }

  /** Copies what Debian's Node, unlike the official one, keeps outside its program. */
  async addNodeFiles(root: string): Promise<void> {
    const base = await this.#nodeImage();
    const Dockerfile = `FROM scratch\nCOPY --from=${base} /usr/share/nodejs /usr/share/nodejs`;
    await this.buildah(...BUILD, `--output=type=local,dest=${root}`, scratchDirectory({ Dockerfile }));
  }

  /** Debian with Node stands in for the official image, so that no image registry is needed. */
  async #nodeImage(): Promise<string> {
    const { tag, root } = BASES[this.#architecture];
    await this.fromScript(tag, BASE_DOCKERFILE, root);
    return tag;
  }
}
