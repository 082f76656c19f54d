import { formatHostPort } from '../../base/address.ts';
import { type Access, parseServerUrl, readBearer, readPem } from '../../net/credentials.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** How to reach the API server. With neither `kubeconfig` nor `endpoint`, as the pod's service account. */
export interface ApiSettings {
  /** Wins over `endpoint`. Without a context, the file's current one is used. */
  readonly kubeconfig?: { readonly file: string; readonly context?: string | undefined } | undefined;
  readonly endpoint?: string | undefined;
  /** Paths of PEM files, for `endpoint`. */
  readonly tls?: { readonly cert: string; readonly key: string; readonly ca: string } | undefined;
  /** Limits on requests other than watches. Absent or zero means none. */
  readonly qps?: number | undefined;
  readonly burst?: number | undefined;
  readonly maxInflight?: number | undefined;
}

export function inClusterAccess(): Access {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host || !port) {
    throw new Error(
      'KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set, so this is not a pod; ' +
        'name a kubeconfig to reach the API server from outside',
    );
  }
  return {
    server: parseServerUrl(formatHostPort({ host, port: Number(port) }), 'https'),
    credentials: () => ({
      authorization: readBearer(`${SERVICE_ACCOUNT}/token`),
      ca: readPem(`${SERVICE_ACCOUNT}/ca.crt`),
    }),
  };
}
