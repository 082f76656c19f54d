import { dirname, join } from 'node:path';
import type { Command } from '../test/lab/child.ts';
import type { NetworkNamespace } from '../test/lab/namespace.ts';
import { programPath } from '../test/lab/programs.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import { guestFiles, HOST_ADDRESS, NODE_ADDRESS } from './setup/guest-disk.ts';

/**
 * Under emulation these cost dearly. Go's programs set a fine timer thousands of times a second, and QEMU
 * translates a library's code anew for each address that it is loaded at.
 */
const FASTER = 'mitigations=off init_on_alloc=0 highres=off norandmaps';

/** A Debian machine under software emulation. Its only link is a tap device in `network`. */
export class Guest {
  readonly #network: NetworkNamespace;
  readonly #ssh: Command;

  private constructor(network: NetworkNamespace, ssh: Command) {
    this.#network = network;
    this.#ssh = ssh;
  }

  /** It writes to `disk`. The file `archive` is its read-only /dev/vdb. */
  static async boot(network: NetworkNamespace, disk: string, archive: string): Promise<Guest> {
    const made = await guestFiles();
    const scratch = scratchDirectory();
    await network.ip(
      'tuntap add tap0 mode tap',
      `address add ${HOST_ADDRESS}/24 dev tap0`,
      'link set tap0 up',
    );
    const qemu = network.spawn([
      // It is by far the slowest part, and every timeout is measured inside it.
      ...['nice', '-n', '-5', programPath('qemu-system-x86_64'), '-nodefaults', '-no-reboot'],
      ...['-accel', 'tcg', '-cpu', 'Nehalem', '-smp', '1', '-m', '3072', '-display', 'none'],
      ...['-serial', 'stdio', '-kernel', join(made, 'kernel'), '-initrd', join(made, 'initrd.cpio')],
      ...['-append', `console=ttyS0 quiet panic=-1 net.ifnames=0 ${FASTER}`],
      ...['-drive', `file=${disk},format=raw,if=virtio,cache=unsafe`],
      ...['-drive', `file=${archive},format=raw,if=virtio,readonly=on`],
      ...['-netdev', 'tap,id=link,ifname=tap0,script=no,downscript=no'],
      ...['-device', 'virtio-net-pci,netdev=link,romfile=', '-device', 'virtio-rng-pci'],
    ]);

    const ssh = [
      ...['ssh', '-F', 'none', '-i', join(made, 'key'), '-S', join(scratch, 'ssh'), '-o', 'BatchMode=yes'],
      ...['-o', 'StrictHostKeyChecking=accept-new', '-o', `UserKnownHostsFile=${join(scratch, 'hosts')}`],
      ...['-o', 'LogLevel=error', `root@${NODE_ADDRESS}`],
    ];
    const guest = new Guest(network, ssh);
    await qemu.waitFor('login', () => guest.run('echo up'), { timeout: 300_000, interval: 1000 });
    // Later commands share this connection, since a handshake is slow under emulation.
    network.spawn([...ssh, '-M', '-N']);
    return guest;
  }

  /** Returns the standard output. @throws unless the script exits with 0. */
  run(script: string, input?: string): Promise<string> {
    return this.#network.run([...this.#ssh, `PATH=/usr/local/bin:/usr/sbin:$PATH; set -e; ${script}`], {
      input,
    });
  }

  async write(path: string, text: string): Promise<void> {
    await this.run(`mkdir -p ${dirname(path)}; cat >${path}`, text);
  }

  /** Starts a daemon, which logs to /var/log/kept/NAME.log. */
  async start(name: string, command: string): Promise<void> {
    await this.run(
      `mkdir -p /var/log/kept; GOGC=400 setsid ${command} </dev/null >/var/log/kept/${name}.log 2>&1 &`,
    );
  }

  /** Copies /var/log/kept to a directory of this machine. */
  async saveLogs(directory: string): Promise<void> {
    const copy = '"$@" "tar -c -C /var/log/kept ." | tar -x';
    await this.#network.run(['sh', '-c', copy, 'sh', ...this.#ssh], { cwd: directory });
  }
}
