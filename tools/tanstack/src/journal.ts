/** A run's journals. They are real files, so following them takes no thread and outlasts the daemon. */
import { watch, type FSWatcher } from "node:fs";
import { open, readFile } from "node:fs/promises";
import { StringDecoder } from "node:string_decoder";
import { SbxfsError } from "./control.js";

interface RunEvent {
  type: string;
  exit?: number | string;
  reason?: string;
}

/** For journals that inotify cannot see into, and for when its watches have run out. */
const RECHECK_MS = 250;
const CHUNK = 256 * 1024;

/** It keeps nothing open, since a reader may walk away without a word. */
async function readAt(
  path: string,
  into: Buffer,
  offset: number,
): Promise<number> {
  const file = await open(path);
  try {
    return (await file.read(into, 0, into.length, offset)).bytesRead;
  } finally {
    await file.close();
  }
}

export class Journal {
  /** The exit status. Rejects if the run failed or was lost, since then there is none. */
  readonly exit: Promise<number>;
  #hasEnded = false;
  #eventsChanged = true;
  #wake: () => void = () => {};
  #changed: Promise<void> = this.#nextChange();

  constructor(private readonly dir: string) {
    this.exit = this.#awaitEnd();
    this.exit.catch(() => {}); // nobody has to wait for a run
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** Everything from the first byte to the run's end, split only between characters. */
  async *follow(stream: "stdout" | "stderr"): AsyncGenerator<string> {
    const decoder = new StringDecoder("utf8");
    const chunk = Buffer.allocUnsafe(CHUNK);
    for (let offset = 0; ;) {
      const [changed, hadEnded] = [this.#changed, this.#hasEnded];
      const length = await readAt(`${this.dir}/${stream}`, chunk, offset);
      offset += length;
      const text = decoder.write(chunk.subarray(0, length));
      if (text) yield text;
      if (length === CHUNK) continue;
      if (hadEnded) break;
      await changed;
    }
    const rest = decoder.end();
    if (rest) yield rest;
  }

  #nextChange(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  #notice(file: string | null): void {
    const wake = this.#wake;
    this.#eventsChanged ||= file !== "stdout" && file !== "stderr";
    this.#changed = this.#nextChange();
    wake();
  }

  #watch(): FSWatcher | undefined {
    try {
      return watch(this.dir, (_, file) => this.#notice(file)).on(
        "error",
        () => {},
      );
    } catch {
      return undefined;
    }
  }

  async #readEnd(): Promise<RunEvent | undefined> {
    if (!this.#eventsChanged) return undefined;
    this.#eventsChanged = false;
    const lines = (await readFile(`${this.dir}/events`, "utf8"))
      .split("\n")
      .slice(0, -1);
    return lines
      .map((line) => JSON.parse(line) as RunEvent)
      .find(({ type }) => type === "run.ended");
  }

  async #awaitEnd(): Promise<number> {
    const watcher = this.#watch();
    const timer = setInterval(() => this.#notice(null), RECHECK_MS);
    try {
      for (;;) {
        const changed = this.#changed;
        const end = await this.#readEnd();
        if (end && /^\d+$/.test(`${end.exit}`)) return Number(end.exit);
        if (end)
          throw new SbxfsError(
            `the run ended as ${end.exit}: ${end.reason ?? "no reason was given"}`,
          );
        await changed;
      }
    } finally {
      watcher?.close();
      clearInterval(timer);
      this.#hasEnded = true;
      this.#notice(null);
    }
  }
}
