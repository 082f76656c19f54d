import fc from 'fast-check';

type Choice<T> = T | fc.Arbitrary<T>;

const lift = <T>(choice: Choice<T>): fc.Arbitrary<T> =>
  choice instanceof fc.Arbitrary ? choice : fc.constant(choice);

/** Each is as likely as the others. */
export function oneOf<const T>(...choices: readonly Choice<T>[]): fc.Arbitrary<T> {
  return fc.oneof(...choices.map(lift));
}

/** The choice in `percent` of the cases, and otherwise the empty text. */
export function sometimes(percent: number, choice: Choice<string>): fc.Arbitrary<string> {
  return fc.oneof(
    { weight: 100 - percent, arbitrary: fc.constant('') },
    { weight: percent, arbitrary: lift(choice) },
  );
}

/** A template literal whose holes are drawn. */
export function text(fixed: TemplateStringsArray, ...holes: Choice<string | number>[]): fc.Arbitrary<string> {
  return fc.tuple(...holes.map(lift)).map((drawn) => String.raw({ raw: fixed }, ...drawn));
}

/** The texts that turn out not to be empty. */
export function lines(...choices: readonly Choice<string>[]): fc.Arbitrary<string[]> {
  return fc.tuple(...choices.map(lift)).map((drawn) => drawn.filter((line) => line !== ''));
}

/** The same seed gives the same value. */
export function draw<T>(arbitrary: fc.Arbitrary<T>, seed: number): T {
  return fc.sample(arbitrary, { seed, numRuns: 1, unbiased: true })[0] as T;
}
