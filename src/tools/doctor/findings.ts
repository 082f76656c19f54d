export const AREAS = {
  server: 'Server',
  corefile: 'Corefile',
  resolvConf: 'resolv.conf',
  upstreams: 'Upstreams',
  api: 'API server',
  data: "The data's age",
  replicas: 'Replicas',
  node: 'This node and the central servers',
  log: 'Log',
} as const;

export type Area = keyof typeof AREAS;

/** In the manual's order. */
export const INCIDENTS = {
  denial: 'Live pods behind a headless Service get NXDOMAIN',
  stale: 'A recreated Service resolves to its old address',
  dnssec: 'The cache changes the answer under DNSSEC',
  flood: 'A retry flood kills the server, or a server per node loads the API server',
  loop: 'A forwarding loop',
} as const;

export type Incident = keyof typeof INCIDENTS;

export interface Finding {
  readonly area: Area;
  readonly level: 'ok' | 'warning' | 'problem' | 'skipped';
  readonly text: string;
  /** For a check that was skipped, what would make it run. Absent only if there is nothing to do. */
  readonly remedy?: string | undefined;
}

export interface Evidence {
  readonly incident: Incident;
  /** `seen` shows that it happened, `possible` that it can even under truename, and a `note` decides nothing. */
  readonly weight: 'seen' | 'possible' | 'note';
  readonly text: string;
  readonly remedy?: string | undefined;
}

/** What the checks have found, in the order in which they did. */
export class FindingList {
  readonly findings: Finding[] = [];
  readonly clues: Evidence[] = [];

  ok(area: Area, text: string): void {
    this.findings.push({ area, level: 'ok', text });
  }

  warn(area: Area, text: string, remedy: string): void {
    this.findings.push({ area, level: 'warning', text, remedy });
  }

  problem(area: Area, text: string, remedy: string): void {
    this.findings.push({ area, level: 'problem', text, remedy });
  }

  skip(area: Area, text: string, remedy?: string): void {
    this.findings.push({ area, level: 'skipped', text, remedy });
  }

  clue(incident: Incident, weight: Evidence['weight'], text: string, remedy?: string): void {
    this.clues.push({ incident, weight, text, remedy });
  }
}
