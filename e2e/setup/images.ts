import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { programPath } from '../../test/lab/programs.ts';
import { say } from '../progress.ts';
import { Builder } from './builder.ts';
import { cached, PROJECT } from './cache.ts';

/** The manual's example. Nothing is pulled: each image is loaded into the guest under its name. */
export const REGISTRY = 'registry.example.org/dns';
export const PEER_TAG = 'peer';

const VERSION: string = JSON.parse(readFileSync(join(PROJECT, 'package.json'), 'utf8')).version;

export const IMAGE = {
  server: `${REGISTRY}/truename:${VERSION}`,
  node: `${REGISTRY}/truename-node:${VERSION}`,
  coredns: `${REGISTRY}/coredns:${PEER_TAG}`,
  nodeCache: `${REGISTRY}/node-cache:${PEER_TAG}`,
  pause: `${REGISTRY}/pause:${PEER_TAG}`,
} as const;

const builder = new Builder();

/** The peers' programs are linked statically. */
function buildPeer(tag: string, program: string, instructions: string, script = ''): Promise<void> {
  const path = programPath(program);
  return builder.fromScript(
    tag,
    `FROM scratch\n${instructions}`,
    `cp -L '${path}' program\n${script}`,
    statSync(path).mtimeMs,
  );
}

/** node-cache runs iptables, so it gets this machine's. */
const NODE_CACHE_ROOT = `
  mkdir -p root/{tmp,usr/sbin}
  cp /usr/sbin/xtables-nft-multi root/usr/sbin/
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "root/usr/sbin/$name"; done
  cp -R --parents /usr/lib/*/xtables root
  cp -L --parents $(ldd /usr/sbin/xtables-nft-multi /usr/lib/*/xtables/*.so | grep -oP '\\s\\K/\\S+' | sort -u) root`;

const NODE_CACHE_DOCKERFILE = 'COPY root /\nCOPY program /node-cache\nENTRYPOINT ["/node-cache"]';

async function buildAll(): Promise<string[]> {
  say("Building the Dockerfile's two targets");
  for (const target of ['server', 'node'] as const) {
    await builder.fromDockerfile(target, `--tag=${IMAGE[target]}`);
  }
  const { TRUENAME_COREDNS = 'coredns', TRUENAME_NODE_CACHE } = process.env;
  await buildPeer(IMAGE.pause, 'busybox', 'COPY program /busybox\nENTRYPOINT ["/busybox", "sleep", "inf"]');
  await buildPeer(IMAGE.coredns, TRUENAME_COREDNS, 'COPY program /coredns\nENTRYPOINT ["/coredns"]');
  if (!TRUENAME_NODE_CACHE) return Object.values(IMAGE).filter((image) => image !== IMAGE.nodeCache);
  await buildPeer(IMAGE.nodeCache, TRUENAME_NODE_CACHE, NODE_CACHE_DOCKERFILE, NODE_CACHE_ROOT);
  return Object.values(IMAGE);
}

async function makeLayout(): Promise<string> {
  const images = await buildAll();
  const ids = await Promise.all(images.map((image) => builder.buildah('images', '--quiet', image)));
  return cached('layout', ids, async (directory) => {
    for (const image of images) {
      await builder.buildah('push', '--quiet', '--disable-compression', image, `oci:${directory}:${image}`);
    }
  });
}

let layout: Promise<string> | undefined;

/** A directory in OCI's layout with every image. They are built once in a run, from cached layers. */
export function imageLayout(): Promise<string> {
  layout ??= makeLayout();
  return layout;
}
