import { join } from 'node:path';
import { type Command, run } from '../../test/lab/child.ts';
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
const baseRoot = (debian: string, conda: string): string => `
  mmdebstrap --quiet --variant=apt ${debian} root
  micromamba create -y -q --always-copy -p "$PWD/root/opt/node" -c conda-forge ${conda}
  patchelf --force-rpath --set-rpath /opt/node/lib root/opt/node/bin/node
  find root/opt/node/lib -maxdepth 1 -type f -name '*.so*' -size +1k \\
    -exec patchelf --force-rpath --set-rpath /opt/node/lib {} ';'
  cp /etc/ssl/certs/ca-certificates.crt root/opt/authorities.crt`;

const BASES = {
  amd64: { tag: 'localhost/base', root: baseRoot('bookworm', 'nodejs=24') },
  arm64: {
    tag: 'localhost/base-arm64',
    root: baseRoot(
      '--arch=arm64 --skip=check/qemu,chroot/mount bookworm',
      "--platform linux-aarch64 'nodejs<25'",
    ),
  },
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
    return run([...this.#within, ...withOwnMounts([...BUILDAH, ...args])]);
  }

  /** Builds an image of what `script` leaves in its directory, unless that has been done. */
  async fromScript(tag: string, dockerfile: string, script: string, inputs: unknown = []): Promise<void> {
    const name = /([^/:]+)(:.*)?$/.exec(tag)?.[1];
    await cached(`image-${name}`, [dockerfile, script, inputs], async (directory) => {
      const withDockerfile = `${script}\nprintf %s "$DOCKERFILE" >Dockerfile`;
      await runScript(withDockerfile, directory, { DOCKERFILE: dockerfile }, this.#within);
      await this.#build(`--tag=${tag}`, directory);
      await runScript('rm -r ./*', directory);
    });
  }

  /** Builds a target of the project's Dockerfile. */
  async fromDockerfile(target: Target, ...flags: readonly string[]): Promise<void> {
    await this.#build(
      `--build-arg=NODE_IMAGE=${await this.#nodeImage()}`,
      `--target=${target}`,
      ...flags,
      PROJECT,
    );
  }

  /** Debian with conda-forge's Node stands in for the official image, so that no image registry is needed. */
  async #nodeImage(): Promise<string> {
    const { tag, root } = BASES[this.#architecture];
    await this.fromScript(tag, BASE_DOCKERFILE, root);
    if (this.#architecture === 'amd64') return tag;
    // The compiler's stage runs natively, so one name must offer both.
    const both = 'localhost/bases';
    const native = await new Builder().#nodeImage();
    await this.buildah('manifest', 'rm', both).catch(() => {});
    await this.buildah(
      'manifest',
      'create',
      both,
      ...[native, tag].map((image) => `containers-storage:${image}`),
    );
    return both;
  }

  #build(...args: readonly string[]): Promise<string> {
    return this.buildah(...BUILD, `--platform=linux/${this.#architecture}`, ...args);
  }
}
