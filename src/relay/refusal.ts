/** A request that the relay turns down. The message goes to the node, and so into its log. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}
