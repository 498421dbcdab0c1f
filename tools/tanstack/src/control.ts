/**
 * Writes that can block for long: commands, and a run's input. Node's own file calls share four
 * threads, so four slow ones would hold up the kill that ends them. Each gets a worker instead.
 */
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { text as readToEnd } from "node:stream/consumers";
import { Worker } from "node:worker_threads";

interface Reply {
  text: string;
  code?: string;
}

/** A failure that sbxfs reported. `code` is an errno's name, such as "EHOSTUNREACH". */
export class SbxfsError extends Error {
  override name = "SbxfsError";
  constructor(
    message: string,
    readonly code?: string,
  ) {
    super(message);
  }
}

// As text, so that it survives bundlers. It runs as either kind of module.
const WORKER = `
Promise.all([import("node:fs"), import("node:worker_threads")]).then(([fs, { parentPort }]) =>
  parentPort.on("message", ({ path, text, answers }) => {
    let fd, failure, answer = "";
    try {
      fd = fs.openSync(path, answers ? fs.constants.O_RDWR : fs.constants.O_WRONLY);
      fs.writeFileSync(fd, text);
    } catch (error) {
      failure = error;
    }
    try {
      if (answers && fd !== undefined) answer = fs.readFileSync(fd, "utf8").trim();
    } catch (error) {
      failure ??= error;
    }
    if (fd !== undefined) try { fs.closeSync(fd); } catch (error) { failure ??= error; }
    parentPort.postMessage({ text: answer || (failure?.message ?? ""), code: failure?.code });
  }));`;

const IDLE_KEPT = 4;
const idle: Worker[] = [];

async function send(
  path: string,
  text: string,
  answers: boolean,
): Promise<string> {
  const worker = idle.pop() ?? new Worker(WORKER, { eval: true, execArgv: [] });
  worker.ref();
  worker.postMessage({ path, text, answers });
  const [reply] = (await once(worker, "message")) as [Reply];
  worker.unref();
  if (idle.length < IDLE_KEPT) idle.push(worker);
  else void worker.terminate();
  if (reply.code) throw new SbxfsError(reply.text, reply.code);
  return reply.text;
}

/** One word, whatever it holds. */
export function quote(word: string): string {
  if (/[\n\0]/.test(word))
    throw new SbxfsError(
      "a name or option cannot hold a newline or NUL",
      "EINVAL",
    );
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** Gives a control file one command. Resolves to its result, or rejects with its sentence. */
export function control(path: string, ...words: string[]): Promise<string> {
  return send(path, `${words.map(quote).join(" ")}\n`, true);
}

export async function feed(path: string, text: string): Promise<void> {
  await send(path, text, false);
}

/** Not readFile, which stops at the size that the file had a moment before. */
export function readValue(path: string): Promise<string> {
  return readToEnd(createReadStream(path));
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException).code ?? "");
}
