/** A TanStack AI sandbox provider made of nothing but reads and writes on an sbxfs mount. */
import { createHash } from "node:crypto";
import { readdir } from "node:fs/promises";
import { resolve } from "node:path";
import type {
  SandboxCreateInput,
  SandboxProvider,
  SandboxResumeInput,
} from "@tanstack/ai-sandbox";
import { control, readValue, hasCode, SbxfsError } from "./control.js";
import {
  CAPABILITIES,
  freshName,
  openHandle,
  PROVIDER_NAME,
  type SbxfsHandle,
} from "./handle.js";

export { SbxfsError, type SbxfsHandle };

export interface SbxfsConfig {
  /** Where sbxfs is mounted; by default, $SBXFS_MOUNT. */
  mount?: string;
  /** The directory of the mount that sandboxes are made in; by default, "local". */
  provider?: string;
  /** Sandbox options, such as `{ image: "node:20", memory: "2G", ttl: "1h" }`. */
  options?: Record<string, string | number | boolean>;
}

export interface SbxfsProvider extends SandboxProvider {
  create: (input: SandboxCreateInput) => Promise<SbxfsHandle>;
  resume: (input: SandboxResumeInput) => Promise<SbxfsHandle | null>;
}

/** The verb that makes a sandbox in each status run again. */
const REVIVERS: Record<string, string> = { stopped: "start", paused: "resume" };
const PAST_SAVING = ["gone", "failed", "destroying", "unconfirmed"];

/** The id itself if it can name a sandbox, and otherwise a name that always stands for it. */
function nameFor(id: string): string {
  const fits =
    /^[A-Za-z0-9][\w.-]{0,62}$/.test(id) &&
    !["error", "last", "main"].includes(id);
  return fits
    ? id
    : `ts-${createHash("sha256").update(id).digest("hex").slice(0, 32)}`;
}

export function sbxfsSandbox(config: SbxfsConfig = {}): SbxfsProvider {
  const given = config.mount ?? process.env.SBXFS_MOUNT;
  if (!given)
    throw new SbxfsError(
      "say where sbxfs is mounted, in `mount` or SBXFS_MOUNT",
      "EINVAL",
    );
  const mount = resolve(given);
  const provider = config.provider ?? "local";

  /** Its line of `providers`: name, driver, state and reason. */
  async function providerRow(): Promise<string[]> {
    const table = await readValue(`${mount}/providers`).catch(
      (error: unknown) => {
        if (!hasCode(error, "ENOENT", "ENOTCONN")) throw error;
        throw new SbxfsError(
          `sbxfs is not mounted at ${mount}: run 'sbxfs mount' there`,
          "ENOTCONN",
        );
      },
    );
    const row = table
      .split("\n")
      .map((line) => line.split("\t"))
      .find(([name]) => name === provider);
    if (!row)
      throw new SbxfsError(`${mount} has no provider '${provider}'`, "EINVAL");
    return row;
  }

  /** Undefined only if the provider says that it has no such sandbox. */
  async function statusOf(name: string): Promise<string | undefined> {
    await providerRow();
    if ((await readdir(`${mount}/${provider}`)).includes(name))
      return (await readValue(`${mount}/${provider}/${name}/status`)).trim();
    const [, , state, reason] = await providerRow();
    if (state !== "ready")
      throw new SbxfsError(
        `${provider} is ${state}: ${reason}`,
        "EHOSTUNREACH",
      );
    return undefined;
  }

  return {
    name: PROVIDER_NAME,
    capabilities: () => ({ ...CAPABILITIES }),

    async create({ id, env, policy, signal }): Promise<SbxfsHandle> {
      signal?.throwIfAborted();
      await providerRow();
      const name = id === undefined ? freshName() : nameFor(id);
      const options = { ...config.options };
      if (policy?.capabilities?.network === "deny") options.network = "none";
      const words = Object.entries(options).map(
        ([key, value]) => `${key}=${value}`,
      );
      await control(`${mount}/ctl/ensure`, `${provider}/${name}`, ...words);
      return openHandle(mount, provider, name, env);
    },

    async resume({ id, signal }): Promise<SbxfsHandle | null> {
      signal?.throwIfAborted();
      const name = nameFor(id);
      const status = await statusOf(name);
      if (status === undefined || PAST_SAVING.includes(status)) return null;
      const verb = REVIVERS[status];
      if (verb) await control(`${mount}/${provider}/${name}/ctl/${verb}`);
      return openHandle(mount, provider, name);
    },

    async destroy({ id }): Promise<void> {
      await providerRow();
      await control(`${mount}/ctl/destroy`, `${provider}/${nameFor(id)}`);
    },
  };
}
