export const SERVICE_NAME = 'web.shop.svc.cluster.local';
export const SERVICE_ADDRESS = '10.96.0.10';

/** For `kubernetes { manifests cluster }`: one Service, and no API server. */
export const CLUSTER_FILES: Readonly<Record<string, string>> = {
  'cluster/web.json': JSON.stringify({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'web', namespace: 'shop' },
    spec: { clusterIP: SERVICE_ADDRESS, clusterIPs: [SERVICE_ADDRESS], ports: [{ port: 80 }] },
  }),
};
