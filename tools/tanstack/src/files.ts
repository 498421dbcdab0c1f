/** Files, through workspace/ and rootfs/. */
import * as fs from "node:fs/promises";
import { posix } from "node:path";
import type { SandboxFs } from "@tanstack/ai-sandbox";
import { hasCode } from "./control.js";
import type { Paths } from "./paths.js";

export type FileStat =
  | { type: "file"; mode: number; size: number }
  | { type: "dir" | "symlink" | "other"; mode: number };

export interface Files extends SandboxFs {
  lstat: (path: string) => Promise<FileStat | undefined>;
}

export function createFiles(paths: Paths): Files {
  /** A file is missing only if its sandbox is not: without the mount, every path gives ENOENT. */
  async function unlessMissing<T>(result: Promise<T>): Promise<T | undefined> {
    try {
      return await result;
    } catch (error) {
      if (!hasCode(error, "ENOENT", "ENOTDIR")) throw error;
      await fs.access(`${paths.dir}/status`);
      return undefined;
    }
  }

  async function makeDir(mounted: string): Promise<void> {
    await fs.access(`${paths.dir}/status`); // or mkdir would create a sandbox, or write on the host
    await fs.mkdir(mounted, { recursive: true });
  }

  return {
    read: (path) => fs.readFile(paths.mounted(path), "utf8"),
    readBytes: (path) => fs.readFile(paths.mounted(path)),
    mkdir: (path) => makeDir(paths.mounted(path)),
    rename: (from, to) => fs.rename(paths.mounted(from), paths.mounted(to)),
    exists: async (path) =>
      (await unlessMissing(fs.stat(paths.mounted(path)))) !== undefined,

    async write(path, data): Promise<void> {
      await makeDir(posix.dirname(paths.mounted(path)));
      await fs.writeFile(paths.mounted(path), data);
    },

    async remove(path): Promise<void> {
      await unlessMissing(fs.rm(paths.mounted(path), { recursive: true }));
    },

    async list(path): ReturnType<SandboxFs["list"]> {
      const entries = await fs.readdir(paths.mounted(path), {
        withFileTypes: true,
      });
      return entries.map((entry) => ({
        name: entry.name,
        path: posix.join(path, entry.name),
        type: entry.isDirectory() ? "dir" : "file",
      }));
    },

    async lstat(path): Promise<FileStat | undefined> {
      const stat = await unlessMissing(fs.lstat(paths.mounted(path)));
      if (!stat) return undefined;
      const { mode, size } = stat;
      if (stat.isFile()) return { type: "file", mode, size };
      return {
        type: stat.isDirectory()
          ? "dir"
          : stat.isSymbolicLink()
            ? "symlink"
            : "other",
        mode,
      };
    },
  };
}
