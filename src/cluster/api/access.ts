import { type Access, parseServerUrl, readPem } from '../../net/credentials.ts';
import type { ApiSettings } from './settings.ts';
import { inClusterAccess } from './settings.ts';

/**
 * Finds the server and the credentials. It reads files, but contacts nothing and runs nothing.
 * @throws Error that names what is missing or wrong.
 */
export async function loadAccess({ kubeconfig, endpoint, tls }: ApiSettings): Promise<Access> {
  if (kubeconfig) {
    const { readKubeconfig } = await import('./kubeconfig.ts');
    return readKubeconfig(kubeconfig.file, kubeconfig.context);
  }
  const access: Access = endpoint
    ? {
        server: parseServerUrl(endpoint, tls ? 'https' : 'http'),
        credentials: () =>
          tls ? { cert: readPem(tls.cert), key: readPem(tls.key), ca: readPem(tls.ca) } : {},
      }
    : inClusterAccess();
  return { ...access, authority: (await access.credentials()).ca };
}

/** Tells apart the servers, and the ways to them, that equal settings can lead to. It holds no secret. */
export function keyOfAccess({ server, serverName, insecure, proxy }: Access): string {
  return JSON.stringify([
    server.origin,
    server.pathname,
    serverName,
    insecure,
    ...(proxy ? [proxy.host] : []),
  ]);
}
