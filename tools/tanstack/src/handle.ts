/** One sandbox. */
import { randomBytes } from "node:crypto";
import { stat } from "node:fs/promises";
import {
  createExecBackedGit,
  UnsupportedCapabilityError,
} from "@tanstack/ai-sandbox";
import type {
  SandboxChannel,
  SandboxGit,
  SandboxHandle,
  SandboxProcess,
} from "@tanstack/ai-sandbox";
import { control, readValue } from "./control.js";
import { createFiles, type Files } from "./files.js";
import { Paths } from "./paths.js";
import { createProcess } from "./process.js";

export const PROVIDER_NAME = "sbxfs";

export const CAPABILITIES = {
  fs: true,
  exec: true,
  env: true,
  ports: true,
  backgroundProcesses: true,
  killableProcesses: true,
  writableStdin: true,
  durableFilesystem: true,
  snapshots: false,
  networkPolicy: false,
  fork: false, // a handle says if its own sandbox can
};

export interface SbxfsHandle extends SandboxHandle {
  readonly fs: Files;
  /** The sandbox's directory in the mount. */
  readonly dir: string;
}

export function freshName(): string {
  return `ts-${randomBytes(8).toString("hex")}`;
}

async function readLines(path: string): Promise<string[]> {
  return (await readValue(path)).split("\n");
}

function createGit(paths: Paths, process: SandboxProcess): SandboxGit {
  const git = createExecBackedGit(process, paths.workspace);
  const at = (dir = "."): string => paths.inside(dir);
  return {
    clone: (input) => git.clone({ ...input, dir: at(input.dir) }),
    status: (dir) => git.status(at(dir)),
    add: (files, dir) => git.add(files, at(dir)),
    commit: (message, dir) => git.commit(message, at(dir)),
    push: (dir) => git.push(at(dir)),
    pull: (dir) => git.pull(at(dir)),
    branch: (dir) => git.branch(at(dir)),
  };
}

async function connect(dir: string, port: number): Promise<SandboxChannel> {
  const forwards = (await readLines(`${dir}/forwards`)).map((line) =>
    line.split(/\s+/),
  );
  const local =
    forwards.find(([, inner]) => inner === `${port}`)?.[0] ??
    (await control(`${dir}/ctl/forward`, `0:${port}`));
  return { url: `http://127.0.0.1:${local}` };
}

export async function openHandle(
  mount: string,
  provider: string,
  id: string,
  variables: Record<string, string> = {},
): Promise<SbxfsHandle> {
  const dir = `${mount}/${provider}/${id}`;
  await stat(`${dir}/workspace/.`); // the sandbox says where that is once it has been reached
  const info = JSON.parse(await readValue(`${dir}/info`)) as {
    workspace: string;
  };
  const canFork = (await readLines(`${dir}/capabilities`)).includes("fork");
  const paths = new Paths(dir, info.workspace);
  const env = { ...variables };
  const process = createProcess(paths, env);
  return {
    id,
    dir,
    provider: PROVIDER_NAME,
    workspaceRoot: paths.workspace,
    capabilities: { ...CAPABILITIES, fork: canFork },
    process,
    fs: createFiles(paths),
    git: createGit(paths, process),
    ports: { connect: (port) => connect(dir, port) },
    env: { set: async (more) => void Object.assign(env, more) },
    async fork(): Promise<SbxfsHandle> {
      if (!canFork) throw new UnsupportedCapabilityError(PROVIDER_NAME, "fork");
      const name = freshName();
      await control(`${dir}/ctl/fork`, name);
      return openHandle(mount, provider, name, env);
    },
    destroy: async () =>
      void (await control(`${mount}/ctl/destroy`, `${provider}/${id}`)),
  };
}
