import { existsSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { messageOf } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { readTextFile } from '../base/text-file.ts';
import type { Corefile, ParseSettings } from '../corefile/corefile.ts';
import { MAX_COREFILE_BYTES } from '../corefile/limits.ts';
import { parseCorefile } from '../corefile/parse.ts';
import { USUAL_DOMAIN } from './adapt-corefile.ts';
import { type KubeDnsConfig, NO_KUBE_DNS_CONFIG, readKubeDnsConfig } from './kube-dns-config.ts';
import type { CorefileSettings } from './settings.ts';
import type { SetupErrors } from './setup-errors.ts';
import { renderTemplate } from './template.ts';

type Errors = Pick<SetupErrors, 'report' | 'count'>;

/** A node's own part of its Corefile: the template and the kube-dns ConfigMap, rendered and parsed. */
export class NodeCorefile {
  readonly #settings: CorefileSettings;
  readonly #parsing: ParseSettings;
  readonly #errors: Errors;
  readonly #save: ((text: string) => void) | undefined;
  #kubeDns: KubeDnsConfig = NO_KUBE_DNS_CONFIG;
  #lastRead: string | undefined;
  #written: string | undefined;
  /** The files are read again and again, and the same thing need not be said each time. */
  readonly #said = new Map<'kube-dns' | 'template', string>();

  /** `save` gets each new rendering of the template. */
  constructor(
    settings: CorefileSettings,
    parsing: ParseSettings,
    errors: Errors,
    save?: (text: string) => void,
  ) {
    this.#settings = settings;
    this.#parsing = parsing;
    this.#save = save;
    this.#errors = errors;
  }

  /** Whether the text differs from what was last read. A broken file thus fails one reload, not one at each poll. */
  hasChanged(): boolean {
    try {
      return this.#source().text !== this.#lastRead;
    } catch {
      return this.#lastRead !== undefined;
    }
  }

  /** @throws if there is no text to parse. */
  read(): Corefile {
    this.#lastRead = undefined;
    const { text, path } = this.#source();
    this.#lastRead = text;
    const corefile = parseCorefile(text, path, this.#parsing);
    if (corefile.errors.length === 0 && path === this.#settings.templatePath) this.#rendered(text);
    return corefile;
  }

  #source(): { text: string; path: string } {
    const { templatePath, corefilePath } = this.#settings;
    // Some distributions mount a finished Corefile and no template.
    return this.#written === undefined && !existsSync(templatePath) && existsSync(corefilePath)
      ? { text: readTextFile(corefilePath, MAX_COREFILE_BYTES), path: corefilePath }
      : { text: this.#render(), path: templatePath };
  }

  #render(): string {
    const { templatePath, kubeDnsDirectory, localAddresses, nodeAddresses, centralAddress, clusterDomain } =
      this.#settings;
    try {
      this.#kubeDns = readKubeDnsConfig(kubeDnsDirectory);
      this.#said.delete('kube-dns');
    } catch (error) {
      const problem = `${messageOf(error)}; the kube-dns ConfigMap's last valid settings stay in force`;
      if (this.#isNews('kube-dns', problem)) this.#errors.report('configmap', problem);
    }
    try {
      const template = readTextFile(templatePath, MAX_COREFILE_BYTES);
      // The stub domains alone would make a valid Corefile, which refuses every other name.
      if (template.replace(/#.*/g, '').trim() === '') throw new Error(`${templatePath} has no server block`);
      const text = renderTemplate(template, {
        localAddresses: localAddresses.length > 0 ? localAddresses : nodeAddresses,
        centralAddress,
        clusterDomain: (clusterDomain ?? USUAL_DOMAIN).slice(0, -1),
        kubeDns: this.#kubeDns,
      });
      this.#said.delete('template');
      return text;
    } catch (error) {
      // The server logs what is thrown.
      if (this.#isNews('template', messageOf(error))) this.#errors.count('configmap');
      throw error;
    }
  }

  #rendered(text: string): void {
    if (text !== this.#written) this.#save?.(text);
    this.#written = text;
  }

  #isNews(topic: 'kube-dns' | 'template', text: string): boolean {
    const isNews = this.#said.get(topic) !== text;
    this.#said.set(topic, text);
    return isNews;
  }
}

/** The copy is only for people to look at, so a read-only root is no reason to fail. */
export function saveRendered(
  { templatePath, corefilePath }: CorefileSettings,
  text: string,
  log: Logger,
): void {
  if (resolve(corefilePath) === resolve(templatePath)) return;
  try {
    writeFileSync(corefilePath, text);
  } catch (error) {
    log.info(`node: the rendered Corefile is used but not saved: ${messageOf(error)}`);
  }
}
