import { messageOf } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import type { Corefile } from '../corefile/corefile.ts';
import { MAX_COREFILE_BYTES } from '../corefile/limits.ts';
import { parseCorefile } from '../corefile/parse.ts';
import { describeNode } from '../node/describe-node.ts';
import { effectiveCorefile } from '../node/effective-corefile.ts';
import { NodeCorefile } from '../node/node-corefile.ts';
import { STAND_INS, withStandIns } from '../node/template.ts';
import { makeOffer } from '../relay/make-offer.ts';
import { noticesOf } from '../relay/offer.ts';
import { Directives } from '../server/directives.ts';
import { makePlan, type Plan } from '../server/plan.ts';
import { corefileReader } from './corefile-source.ts';
import type { FlagSet, Flags } from './flags.ts';
import { NODE_FLAGS, nodeSettings } from './node-flags.ts';
import { relayProviderOf } from './relay-flags.ts';
import { SERVE_FLAGS } from './serve.ts';

/** What `check` does for each role: all that the role does at its start, short of binding and contacting. */

export type Role = 'server' | 'node' | 'relay';

interface CheckResult extends Pick<Plan, 'errors' | 'warnings'> {
  readonly name: string;
}

interface RoleCheck {
  readonly flags: FlagSet;
  check(flags: Flags): Promise<CheckResult>;
}

const planOf = (corefile: Corefile): Promise<Plan> => makePlan(corefile, new Directives(), process.cwd());
/** As a relay plans it, keeping the text of its data files. */
const centralPlanOf = (corefile: Corefile): Promise<Plan> =>
  makePlan(corefile, new Directives(), process.cwd(), { longest: Infinity, onChange: () => {} });

async function checkServer(flags: Flags): Promise<CheckResult> {
  await relayProviderOf(flags);
  let isTemplate = false;
  const prepare = (text: string): string => {
    isTemplate = text.includes('__PILLAR__');
    return withStandIns(text);
  };
  const corefile = (await corefileReader(flags, { prepare }))();
  const plan = await planOf(isTemplate ? effectiveCorefile(corefile, undefined, STAND_INS) : corefile);
  return { ...plan, name: flags.text('conf') as string };
}

async function checkNode(flags: Flags): Promise<CheckResult> {
  const relay = await relayProviderOf(flags);
  const centralPath = flags.text('central');
  const settings = nodeSettings(flags, process.env, relay !== undefined || centralPath !== undefined);
  const parsing = { defaultPort: flags.integer('dns.port', 1, 0xffff), environment: process.env };
  const warnings: string[] = [];
  const report = (_: unknown, problem: unknown): void => void warnings.push(messageOf(problem));
  const reader = new NodeCorefile(settings, parsing, { report, count: () => {} });
  let template: Corefile;
  try {
    template = reader.read();
  } catch (error) {
    return { name: settings.templatePath, errors: [messageOf(error)], warnings };
  }
  const name = template.blocks[0]?.file ?? settings.templatePath;
  const central =
    centralPath === undefined
      ? undefined
      : await centralPlanOf(
          parseCorefile(readTextFile(centralPath, MAX_COREFILE_BYTES), centralPath, parsing),
        );
  if (central?.errors.length) return { ...central, name: centralPath as string };
  const received = central && { offer: makeOffer(central), digest: central.hash };
  const effective = { ...settings, sharesLoopback: relay?.isOnLoopback ?? false };
  const corefile = effectiveCorefile(template, received, effective);
  const plan = await planOf(corefile);
  const { bypassed } = describeNode(corefile, received, effective);
  const notices = received ? [...noticesOf(received.offer), ...bypassed] : [];
  return { name, errors: plan.errors, warnings: [...warnings, ...plan.warnings, ...notices] };
}

async function relayCheck(): Promise<RoleCheck> {
  const { FLAGS, settingsOf } = await import('./relay.ts');
  const { checkRelay } = await import('../relay/server.ts');
  async function check(flags: Flags): Promise<CheckResult> {
    const errors = await checkRelay(settingsOf(flags)).then(
      () => [],
      (error) => [messageOf(error)],
    );
    if (!flags.has('conf'))
      return { name: 'relay', errors, warnings: noticesOf({ absent: 'the relay has no -conf' }) };
    const plan = await centralPlanOf((await corefileReader(flags))());
    const notices = plan.errors.length === 0 ? noticesOf(makeOffer(plan)) : [];
    return {
      name: flags.text('conf') as string,
      errors: [...errors, ...plan.errors],
      warnings: [...plan.warnings, ...notices],
    };
  }
  return { flags: FLAGS, check };
}

export const CHECKS: Readonly<Record<Role, () => RoleCheck | Promise<RoleCheck>>> = {
  server: () => ({ flags: SERVE_FLAGS, check: checkServer }),
  node: () => ({ flags: { ...SERVE_FLAGS, ...NODE_FLAGS }, check: checkNode }),
  relay: relayCheck,
};
