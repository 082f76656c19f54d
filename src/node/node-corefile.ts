import { existsSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { messageOf } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { readTextFile } from '../base/text-file.ts';
import type { Corefile, ParseSettings } from '../corefile/corefile.ts';
import { MAX_COREFILE_BYTES } from '../corefile/limits.ts';
import { parseCorefile } from '../corefile/parse.ts';
import { adaptCorefile, USUAL_DOMAIN } from './adapt-corefile.ts';
import { type KubeDnsConfig, NO_KUBE_DNS_CONFIG, readKubeDnsConfig } from './kube-dns-config.ts';
import type { CorefileSettings } from './settings.ts';
import type { SetupErrors } from './setup-errors.ts';
import { renderTemplate } from './template.ts';

/** The Corefile of a node: the template and the kube-dns ConfigMap, rendered, parsed and adapted. */
export class NodeCorefile {
  /** Whether the Corefile that was last read without errors listens on every address. */
  wildcard = false;
  readonly #settings: CorefileSettings;
  readonly #parsing: ParseSettings;
  readonly #log: Logger;
  readonly #errors: SetupErrors;
  #kubeDns: KubeDnsConfig = NO_KUBE_DNS_CONFIG;
  #lastRead: string | undefined;
  #written: string | undefined;
  /** The files are read again and again, and the same thing need not be said each time. */
  readonly #said = new Map<'kube-dns' | 'template' | 'zones', string>();

  constructor(settings: CorefileSettings, parsing: ParseSettings, log: Logger, errors: SetupErrors) {
    this.#settings = settings;
    this.#parsing = parsing;
    this.#log = log;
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
    const { blocks, forwardedDomain, wildcard } = adaptCorefile(corefile.blocks, this.#settings);
    if (corefile.errors.length === 0) {
      this.wildcard = wildcard;
      if (path === this.#settings.templatePath) this.#write(text);
      if (forwardedDomain) this.#explain(forwardedDomain);
    }
    return { ...corefile, blocks };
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

  /** The copy is only for people to look at, so a read-only root is no reason to fail. */
  #write(text: string): void {
    const { templatePath, corefilePath } = this.#settings;
    if (text === this.#written) return;
    this.#written = text;
    if (resolve(corefilePath) === resolve(templatePath)) return;
    try {
      writeFileSync(corefilePath, text);
    } catch (error) {
      this.#log.info(`node: the rendered Corefile is used but not saved: ${messageOf(error)}`);
    }
  }

  #explain(domain: string): void {
    const line = this.#settings.hasRelay
      ? `node: ${domain} and the cluster's reverse names are answered from this node's own copy of the cluster`
      : `node: ${domain} and the reverse zones are forwarded without caching, so that they are never stale; ` +
        'with -relay this node would answer them itself, with no round trip and even while the central servers are down';
    if (this.#isNews('zones', line)) this.#log.info(line);
  }

  #isNews(topic: 'kube-dns' | 'template' | 'zones', text: string): boolean {
    const isNews = this.#said.get(topic) !== text;
    this.#said.set(topic, text);
    return isNews;
  }
}
