import { type Fields, fieldsOf, listOf } from '../base/json-fields.ts';

/** A CronJob names each Job for its time in minutes since the Unix epoch. A date such as 20270101 is far smaller. */
const SCHEDULED_JOB = /^(.+)-(?:2[5-9]|[3-9]\d)\d{6}$/;
const KIND = /^[A-Za-z][A-Za-z0-9]{0,62}$/;
const NAME = /^[\w.:-]{1,253}$/;

/** The kind and name of a pod's workload, from the pod alone. The API server does not check a reference's text. */
export function workloadOf(podName: string, metadata: Fields): [kind: string, name: string] {
  const { kind, name } =
    listOf(metadata.ownerReferences, 'metadata.ownerReferences')
      .map((item) => fieldsOf(item, 'metadata.ownerReferences'))
      .find(({ controller }) => controller === true) ?? {};
  // A static pod belongs to its Node.
  if (typeof kind !== 'string' || typeof name !== 'string' || kind === 'Node') return ['Pod', podName];
  if (!KIND.test(kind) || !NAME.test(name)) return ['Pod', podName];
  if (kind === 'ReplicaSet') {
    const suffix = `-${fieldsOf(metadata.labels, 'metadata.labels')['pod-template-hash']}`;
    if (name.endsWith(suffix)) return ['Deployment', name.slice(0, -suffix.length)];
  }
  const cronJob = kind === 'Job' ? SCHEDULED_JOB.exec(name)?.[1] : undefined;
  return cronJob ? ['CronJob', cronJob] : [kind, name];
}
