/** TanStack's paths, in which the workspace is /workspace, as the sandbox and the mount have them. */
import { posix } from "node:path";

const VIRTUAL_ROOT = "/workspace";

/** What follows `dir` in `path`, starting with "/" or empty; undefined if it is not within. */
function within(path: string, dir: string): string | undefined {
  return `${path}/`.startsWith(`${dir}/`) ? path.slice(dir.length) : undefined;
}

export class Paths {
  /** `dir` is the sandbox's directory in the mount, and `workspace` its workspace's path inside. */
  constructor(
    readonly dir: string,
    readonly workspace: string,
  ) {}

  inside(path: string): string {
    const whole = posix.resolve(this.workspace, path);
    const rest = within(whole, VIRTUAL_ROOT);
    return rest === undefined || within(whole, this.workspace) !== undefined
      ? whole
      : this.workspace + rest;
  }

  /** No `..` survives inside(), and the mount keeps links within the sandbox. */
  mounted(path: string): string {
    const whole = this.inside(path);
    const rest = within(whole, this.workspace);
    return rest === undefined
      ? `${this.dir}/rootfs${whole}`
      : `${this.dir}/workspace${rest}`;
  }
}
