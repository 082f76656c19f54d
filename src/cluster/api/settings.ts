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
