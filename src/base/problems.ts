const MAX_LISTED = 10;

/** What is wrong with a file that can still be used. Only the first few are kept, however bad it is. */
export class FileProblems {
  readonly #listed: string[] = [];
  #unlisted = 0;

  add(problem: string): void {
    if (this.#listed.length < MAX_LISTED) this.#listed.push(problem);
    else this.#unlisted++;
  }

  list(path: string): string[] {
    return this.#unlisted === 0
      ? this.#listed
      : [...this.#listed, `${path} has ${this.#unlisted} more such problems`];
  }
}
