import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Child } from '../test/lab/child.ts';
import type { NetworkNamespace } from '../test/lab/namespace.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import { HOST_ADDRESS } from './setup/guest-disk.ts';
import { PEER_TAG, REGISTRY } from './setup/images.ts';

export const NODE_NAME = 'guest';
export const POD_NETWORK = '10.244.0.0/16';
const SERVICE_NETWORK = '10.96.0.0/12';
export const KUBE_DNS_ADDRESS = '10.96.0.10';

export interface Credentials {
  readonly ca: string;
  readonly admin: string;
  readonly kubelet: string;
}

export interface ControlPlane extends Credentials {
  /** Kills the API server, and gives the function that starts it again. */
  crash(): Promise<() => Promise<unknown>>;
}

function kubeadmConfiguration(kubernetesVersion: string, certificatesDir: string): string {
  const apiVersion = 'kubeadm.k8s.io/v1beta4';
  const init = {
    apiVersion,
    kind: 'InitConfiguration',
    localAPIEndpoint: { advertiseAddress: HOST_ADDRESS },
    nodeRegistration: { name: NODE_NAME, criSocket: 'unix:///run/containerd/containerd.sock' },
  };
  const cluster = {
    apiVersion,
    kind: 'ClusterConfiguration',
    kubernetesVersion,
    certificatesDir,
    encryptionAlgorithm: 'ECDSA-P256',
    networking: { podSubnet: POD_NETWORK, serviceSubnet: SERVICE_NETWORK },
    dns: { imageRepository: REGISTRY, imageTag: PEER_TAG },
  };
  return [init, cluster].map((document) => JSON.stringify(document)).join('\n---\n');
}

/**
 * kubeadm's control plane and CoreDNS objects. The programs run natively in `network`, which needs
 * `HOST_ADDRESS`. From then on `kubectl` and `helm` work there.
 */
export async function startControlPlane(network: NetworkNamespace): Promise<ControlPlane> {
  const cwd = scratchDirectory();
  const version = (await network.run(['kubeadm', 'version', '-o', 'short'])).trim();
  const configuration = scratchDirectory({ 'kubeadm.yaml': kubeadmConfiguration(version, cwd) });
  const phase = (...words: readonly string[]): Promise<string> =>
    network.run(['kubeadm', 'init', 'phase', ...words, `--config=${configuration}/kubeadm.yaml`]);
  await phase('certs', 'all');
  await phase('kubeconfig', 'all', `--kubeconfig-dir=${cwd}`);
  const admin = join(cwd, 'super-admin.conf');
  Object.assign(network.environment, { KUBECONFIG: admin, KUBECACHEDIR: join(cwd, 'kubectl') });

  network.spawn(['etcd', '--data-dir=etcd-data', '--unsafe-no-fsync'], { cwd });
  const startApiServer = async (): Promise<Child> => {
    const started = network.spawn(
      [
        'kube-apiserver',
        '--etcd-servers=http://127.0.0.1:2379',
        `--advertise-address=${HOST_ADDRESS}`,
        '--tls-cert-file=apiserver.crt',
        '--tls-private-key-file=apiserver.key',
        '--client-ca-file=ca.crt',
        '--kubelet-client-certificate=apiserver-kubelet-client.crt',
        '--kubelet-client-key=apiserver-kubelet-client.key',
        '--kubelet-preferred-address-types=InternalIP',
        '--authorization-mode=Node,RBAC',
        '--enable-admission-plugins=NodeRestriction',
        '--service-account-issuer=https://kubernetes.default.svc.cluster.local',
        '--service-account-key-file=sa.pub',
        '--service-account-signing-key-file=sa.key',
        `--service-cluster-ip-range=${SERVICE_NETWORK}`,
        '--allow-privileged',
      ],
      { cwd },
    );
    await started.waitFor('readiness', () => network.run(['kubectl', 'get', '--raw=/readyz']), {
      timeout: 180_000,
      interval: 2000,
    });
    return started;
  };
  const apiServer = await startApiServer();
  const alone = [`--kubeconfig=${admin}`, '--leader-elect=false', '--secure-port=0'];
  network.spawn(['kube-scheduler', ...alone]);
  network.spawn(
    [
      ...['kube-controller-manager', ...alone, '--root-ca-file=ca.crt'],
      ...['--service-account-private-key-file=sa.key', '--node-monitor-grace-period=5m'],
    ],
    { cwd },
  );
  await phase('addon', 'coredns', `--kubeconfig=${admin}`);

  const read = (file: string): string => readFileSync(join(cwd, file), 'utf8');
  return {
    ca: read('ca.crt'),
    admin: read('super-admin.conf'),
    kubelet: read('kubelet.conf'),
    crash: () => apiServer.stop().then(() => startApiServer),
  };
}
