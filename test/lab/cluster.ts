import type { Certificate } from '../support/certificates.ts';
import { type ApiAccess, writeKubeconfig } from './api-access.ts';
import { ApiClient } from './api-client.ts';
import { namespaceObject } from './objects.ts';

/** All that another process needs to use a running control plane. Plain JSON. */
export interface ClusterDetails {
  readonly admin: ApiAccess;
  /** The account `kube-system/coredns` with kubeadm's role: list and watch, and no get. */
  readonly dns: ApiAccess;
  /** The API server's own, with which a proxy can stand in for it. */
  readonly certificate: Certificate;
  /** From 0 to 127, and different for each user of one control plane. */
  readonly tenant: number;
}

/** A control plane as seen by a test that may share it with others. */
export class Cluster {
  /** Has every right. */
  readonly api: ApiClient;
  readonly admin: ApiAccess;
  /** The account `kube-system/coredns` with kubeadm's role: list and watch, and no get. */
  readonly dns: ApiAccess;
  readonly certificate: Certificate;
  readonly #tenant: number;
  #namespaces = 0;
  #addresses = 0;
  #clusterIPs = 0;

  constructor({ admin, dns, certificate, tenant }: ClusterDetails) {
    this.api = new ApiClient(admin);
    this.admin = admin;
    this.dns = dns;
    this.certificate = certificate;
    this.#tenant = tenant;
  }

  /** The path of a kubeconfig with kubeadm's role. */
  kubeconfig(): string {
    return writeKubeconfig(this.dns);
  }

  /** Creates a namespace that no other test uses, and returns its name. */
  async newNamespace(prefix = 'shop'): Promise<string> {
    const name = `${prefix}-${this.#tenant}-${this.#namespaces++}`;
    await this.api.create(namespaceObject(name));
    return name;
  }

  /** An address that no other test uses, since reverse names are not confined to a namespace. */
  newPodAddress(family: 4 | 6 = 4): string {
    const serial = ++this.#addresses;
    if (family === 6) return `fd00:244:${(this.#tenant + 1).toString(16)}::${serial.toString(16)}`;
    return `10.${128 + this.#tenant}.${serial >> 8}.${serial & 0xff}`;
  }

  /**
   * One of eight cluster IPs that no other test uses. They lie in the lowest 256, which the API server
   * keeps for those who ask by address, so only the first 30 users of a control plane can have any.
   */
  newClusterIP(): string {
    const last = 16 + this.#tenant * 8 + this.#clusterIPs;
    if (this.#clusterIPs++ >= 8 || last > 255) throw new Error('the reserved cluster IPs are used up');
    return `10.96.0.${last}`;
  }
}
