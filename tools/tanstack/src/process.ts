/** Commands, as runs. */
import { randomBytes } from "node:crypto";
import { mkdir, realpath, rmdir, writeFile } from "node:fs/promises";
import type {
  ExecResult,
  ProcessOptions,
  SandboxProcess,
  SpawnHandle,
} from "@tanstack/ai-sandbox";
import {
  control,
  readValue,
  feed,
  hasCode,
  quote,
  SbxfsError,
} from "./control.js";
import { Journal } from "./journal.js";
import type { Paths } from "./paths.js";

type Variables = Record<string, string>;

/** Between SIGTERM and SIGKILL, for an abort and for `kill()` with no signal. */
const GRACE = "2s";

function formatEnv(env: Variables): string {
  const entries = Object.entries(env);
  if (
    entries.some(
      ([name, value]) => !/^[^=\s\0#;]+$/.test(name) || value.includes("\0"),
    )
  )
    throw new SbxfsError(
      "a variable's name or value holds a character that it cannot",
      "EINVAL",
    );
  // Only entries that end in NUL can hold a newline.
  return entries.some(([, value]) => value.includes("\n"))
    ? entries.map(([name, value]) => `${name}=${value}\0`).join("")
    : entries.map(([name, value]) => `${name}=${quote(value)}\n`).join("");
}

class Run {
  readonly journal: Journal;
  /** As journal.exit, but it also rejects if an abort could not end the run. */
  readonly exit: Promise<number>;
  #input: Promise<unknown> = Promise.resolve();

  constructor(
    readonly dir: string,
    journalDir: string,
    signal: AbortSignal | undefined,
  ) {
    this.journal = new Journal(journalDir);
    this.exit = new Promise((resolve, reject) => {
      const abort = (): void => void this.kill().catch(reject);
      if (signal?.aborted) abort();
      signal?.addEventListener("abort", abort);
      void this.journal.exit
        .then(resolve, reject)
        .finally(() => signal?.removeEventListener("abort", abort));
    });
    this.exit.catch(() => {});
  }

  async kill(signal?: NodeJS.Signals | number): Promise<void> {
    try {
      if (signal === undefined)
        await control(`${this.dir}/ctl/kill`, "term", GRACE);
      else if (signal === "SIGKILL" || signal === 9)
        await control(`${this.dir}/ctl/kill`, "kill");
      else await control(`${this.dir}/ctl/signal`, `${signal}`);
    } catch (error) {
      const nothingToEnd =
        hasCode(error, "ESRCH") ||
        (this.journal.hasEnded && hasCode(error, "ENOENT", "ENODEV"));
      if (!nothingToEnd) throw error;
    }
  }

  write(data: string): Promise<void> {
    return this.#inTurn(() => feed(`${this.dir}/stdin`, data));
  }

  endInput(): Promise<void> {
    return this.#inTurn(async () => {
      try {
        await control(`${this.dir}/ctl/eof`);
      } catch (error) {
        if (!this.journal.hasEnded && !hasCode(error, "ESRCH", "EPIPE"))
          throw error;
      }
    });
  }

  /** Input keeps its order even when the caller does not wait for each write. */
  #inTurn(step: () => Promise<void>): Promise<void> {
    const done = this.#input.then(step);
    this.#input = done.catch(() => {});
    return done;
  }
}

async function collect(chunks: AsyncIterable<string>): Promise<string> {
  let text = "";
  for await (const chunk of chunks) text += chunk;
  return text;
}

/** `env` is read at each start, so later changes to it count. */
export function createProcess(paths: Paths, env: Variables): SandboxProcess {
  async function start(
    command: string,
    options: ProcessOptions,
    stdin: "null" | "pipe",
  ): Promise<Run> {
    options.signal?.throwIfAborted();
    const files = {
      cmd: `${command}\n`,
      env: formatEnv({ ...env, ...options.env }),
      options: `attended\nstdin=${stdin}\ncwd=${quote(paths.inside(options.cwd ?? "."))}\n`,
    };
    const dir = `${paths.dir}/runs/ts-${randomBytes(6).toString("hex")}`;
    await mkdir(dir);
    try {
      const [journalDir] = await Promise.all([
        realpath(`${dir}/journal`),
        ...Object.entries(files).map(
          ([name, text]) => text && writeFile(`${dir}/${name}`, text),
        ),
      ]);
      await control(`${dir}/ctl/start`);
      return new Run(dir, journalDir, options.signal);
    } catch (error) {
      await rmdir(dir).catch(() => {});
      throw error;
    }
  }

  return {
    async exec(command, options = {}): Promise<ExecResult> {
      const { journal, exit } = await start(command, options, "null");
      const exitCode = await exit;
      const [stdout, stderr] = await Promise.all([
        collect(journal.follow("stdout")),
        collect(journal.follow("stderr")),
      ]);
      return { stdout, stderr, exitCode };
    },

    async spawn(command, options = {}): Promise<SpawnHandle> {
      const run = await start(command, options, "pipe");
      const info = JSON.parse(await readValue(`${run.dir}/info`)) as {
        pid?: number;
      };
      return {
        pid: info.pid ?? -1,
        stdout: run.journal.follow("stdout"),
        stderr: run.journal.follow("stderr"),
        stdin: { write: (data) => run.write(data), end: () => run.endInput() },
        wait: () => run.exit,
        kill: (signal) => run.kill(signal),
      };
    },
  };
}
