import { programPath } from '../../test/lab/programs.ts';
import { cached, runScript } from './cache.ts';

/** tiny-initramfs only keeps the kernel's package from building a large initrd that is not used. */
const PACKAGES = [
  ...['linux-image-amd64', 'tiny-initramfs', 'kmod', 'mount', 'procps', 'busybox-static', 'dropbear-bin'],
  ...['containerd', 'crun', 'containernetworking-plugins'],
  ...['iptables', 'nftables', 'ipset', 'conntrack', 'iproute2'],
];

export const HOST_ADDRESS = '10.0.0.1';
export const NODE_ADDRESS = '10.0.0.2';

const INITRD_INIT = `#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /init
`;

const INIT = `#!/bin/bash
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t tmpfs run /run
ln -s /proc/self/fd /dev/fd
mount --make-rshared /
modprobe -a virtio_net overlay veth nf_conntrack
ip link set lo up
ip address add ${NODE_ADDRESS}/24 dev eth0
ip link set eth0 up
ip route add default via ${HOST_ADDRESS}
sysctl -q net.ipv4.ip_forward=1
# Together, the daemons weigh as much as the pods of a machine with one CPU.
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/daemons /etc/dropbear
echo 40 >/sys/fs/cgroup/daemons/cpu.weight
echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
dropbear -R -s
while :; do sleep 3600; done
`;

const MAKE = `
  cp -a "$DEBIAN/root" root
  kernel=$(ls root/lib/modules)
  mv root/boot/vmlinuz-* kernel

  mkdir -p initrd/{modules,dev,root}
  cp root/usr/bin/busybox initrd/
  printf %s "$INITRD_INIT" >initrd/init
  number=10
  for module in $(chroot root modprobe -S "$kernel" -a --show-depends virtio_pci virtio_blk crc32c_generic ext4 |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
    number=$((number + 1))
    xz -dc "root$module" >initrd/modules/$number.ko
  done
  printf %s "$INIT" >root/init
  chmod +x initrd/init root/init
  (cd initrd && find . | ./busybox cpio -o -H newc) >initrd.cpio

  ssh-keygen -q -t ed25519 -N '' -f key
  install -D -m 600 key.pub root/root/.ssh/authorized_keys
  cp -L "$KUBELET" "$KUBE_PROXY" root/usr/local/bin/
  echo "nameserver ${HOST_ADDRESS}" >root/etc/resolv.conf
  echo '127.0.0.1 localhost' >root/etc/hosts
  tr -d - </proc/sys/kernel/random/uuid >root/etc/machine-id
  mke2fs -q -t ext4 -O ^has_journal -d root disk 8G
  rm -r root initrd`;

/** The directory with the guest's `kernel`, `initrd.cpio` and `disk`, and the ssh `key` that it accepts. */
export async function guestFiles(): Promise<string> {
  const bootstrap = `mmdebstrap --quiet --variant=essential --include=${PACKAGES.join()} trixie root`;
  const DEBIAN = await cached('guest-root', bootstrap, (directory) => runScript(bootstrap, directory));
  const env = {
    DEBIAN,
    INIT,
    INITRD_INIT,
    KUBELET: programPath('kubelet'),
    KUBE_PROXY: programPath('kube-proxy'),
  };
  return cached('guest', [MAKE, env], (directory) => runScript(MAKE, directory, env));
}
