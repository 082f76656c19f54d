import type { Diagnosis } from '../../src/tools/doctor/examine.ts';
import type { Incident } from '../../src/tools/doctor/findings.ts';
import type { Verdict } from '../../src/tools/doctor/verdicts.ts';
import { type CommandOptions, truename } from './command.ts';

export interface Result extends Diagnosis {
  readonly status: number;
  readonly verdicts: Record<Incident, Verdict['verdict']>;
  /** The incidents that were seen. */
  readonly seen: Incident[];
  /** The text and remedy of each problem and warning. */
  readonly complaints: string[];
  /** An incident's evidence and remedies. */
  about(incident: Incident): string;
}

/** Runs `truename doctor --json`. @throws if a complaint or an open incident comes without a remedy. */
export async function doctor(args: readonly string[], options?: CommandOptions): Promise<Result> {
  const { status, stdout, stderr } = await truename(['doctor', '--json', ...args], options);
  if (stderr) throw new Error(stderr);
  const diagnosis: Diagnosis = JSON.parse(stdout);
  const { findings, incidents } = diagnosis;
  const complaints = findings.filter(({ level }) => level === 'problem' || level === 'warning');
  const unhelpful =
    complaints.find(({ remedy }) => !remedy) ??
    incidents.find(({ verdict, remedies }) => verdict !== 'prevented' && remedies.length === 0);
  if (unhelpful) throw new Error(`no remedy for ${JSON.stringify(unhelpful)}`);
  return {
    ...diagnosis,
    status,
    verdicts: Object.fromEntries(
      incidents.map(({ incident, verdict }) => [incident, verdict]),
    ) as Result['verdicts'],
    seen: incidents.flatMap(({ incident, verdict }) => (verdict === 'seen' ? incident : [])),
    complaints: complaints.map(({ text, remedy }) => `${text} > ${remedy}`),
    about: (incident) =>
      incidents
        .flatMap((each) => (each.incident === incident ? [...each.evidence, ...each.remedies] : []))
        .join('\n'),
  };
}
