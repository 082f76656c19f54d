import { type Credentials, KUBE_DNS_ADDRESS, NODE_NAME, POD_NETWORK } from './control-plane.ts';
import type { Guest } from './guest.ts';
import { NODE_ADDRESS } from './setup/guest-disk.ts';
import { IMAGE } from './setup/images.ts';

export type ProxyMode = 'iptables' | 'ipvs' | 'nftables';

/** Under emulation runc needs seconds for each exec probe, and crun a fraction of that. */
const CONTAINERD = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${IMAGE.pause}"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "crun"
`;

const NETWORK = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    { type: 'ptp', ipam: { type: 'host-local', subnet: '10.244.0.0/24', routes: [{ dst: '0.0.0.0/0' }] } },
  ],
};

const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  authentication: { x509: { clientCAFile: '/etc/kubernetes/ca' }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  cgroupDriver: 'cgroupfs',
  clusterDNS: [KUBE_DNS_ADDRESS],
  clusterDomain: 'cluster.local',
  // These spare the guest's CPU.
  localStorageCapacityIsolation: false,
  nodeStatusUpdateFrequency: '1m',
  // How long a changed ConfigMap may take to reach a pod.
  syncFrequency: '45s',
};

/** kubelet deletes a pod's log with the pod, and a second link keeps it. */
const KEEP_LOGS = `sh -c 'while sleep 10; do cp -aln /var/log/pods /var/log/kept/; done'`;

/** Starts containerd, and imports the images of the guest's archive. */
export async function startRuntime(guest: Guest): Promise<void> {
  await guest.write('/etc/containerd/config.toml', CONTAINERD);
  await guest.write('/etc/cni/net.d/pods.conflist', JSON.stringify(NETWORK));
  await guest.start('containerd', 'containerd');
  await guest.run(`
    timeout 120 sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 1; done'
    ctr --namespace k8s.io images import /dev/vdb`);
}

export async function joinCluster(
  guest: Guest,
  { ca, admin, kubelet }: Credentials,
  mode: ProxyMode,
): Promise<void> {
  for (const [name, text] of Object.entries({
    ca,
    admin,
    kubelet,
    'kubelet.json': JSON.stringify(KUBELET),
  })) {
    await guest.write(`/etc/kubernetes/${name}`, text);
  }
  const common = `--hostname-override=${NODE_NAME} --kubeconfig=/etc/kubernetes`;
  await guest.start(
    'kubelet',
    `kubelet ${common}/kubelet --config=/etc/kubernetes/kubelet.json --node-ip=${NODE_ADDRESS} --housekeeping-interval=60s`,
  );
  await guest.start(
    'kube-proxy',
    `kube-proxy ${common}/admin --proxy-mode=${mode} --cluster-cidr=${POD_NETWORK}`,
  );
  await guest.start('keep-logs', KEEP_LOGS);
}
