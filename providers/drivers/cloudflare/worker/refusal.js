/** What a handler throws to answer with an error. */
export class Refusal extends Error {
  /** @param {number} status @param {string} code @param {string} message */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** @param {unknown} error */
export function answerWith(error) {
  const { status, code, message } =
    error instanceof Refusal
      ? error
      : new Refusal(500, "failed", String(error));
  return Response.json({ error: { code, message } }, { status });
}
