// What stands for a provider's sandbox: namespaces of its own around the host's programs, with a
// root directory that outlasts a stop and a /tmp that does not. It has only a loopback network.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  mkdirSync,
  readFileSync,
  readdirSync,
  readlinkSync,
} from "node:fs";
import { promisify } from "node:util";

const run = promisify(execFile);
const programs = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"];
const PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/** @param {number | undefined} pid */
function childrenOf(pid) {
  try {
    const list = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8");
    return list.split(" ").filter(Boolean).map(Number);
  } catch {
    return [];
  }
}

/** @param {number} pid @param {NodeJS.Signals | number} signal */
function signalIfAlive(pid, signal) {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (/** @type {any} */ (error).code !== "ESRCH") throw error;
  }
}

/** @param {string} pid */
function pidNamespace(pid) {
  try {
    return readlinkSync(`/proc/${pid}/ns/pid`);
  } catch {
    return undefined;
  }
}

export class Jail {
  /** The host's id of its first process, while it runs. @type {number | undefined} */
  pid;
  /** @type {Set<import("node:child_process").ChildProcess>} */
  #children = new Set();
  /** @type {Promise<unknown> | undefined} */
  #started;
  /** @type {Promise<unknown> | undefined} */
  #ended;

  /**
   * @param {string} root its disk, on the host
   * @param {number} [uid] of its processes. Where tests run as root, it is their real one too
   */
  constructor(root, uid = 0) {
    this.root = root;
    this.uid = uid;
    this.owner = process.getuid?.() === 0 ? { uid, gid: uid } : {};
    for (const dir of [
      ...programs,
      "/proc",
      "/dev",
      "/tmp",
      "/root",
      "/var/tmp",
    ])
      mkdirSync(root + dir, { recursive: true });
    chmodSync(`${root}/var/tmp`, 0o1777);
  }

  /** Harmless while it runs. @param {string[]} [more] arguments for bwrap */
  start(more = []) {
    return (this.#started ??= this.#boot(more));
  }

  /** @param {string[]} more */
  async #boot(more) {
    const bwrap = spawn(
      "bwrap",
      [
        ..."--unshare-user --unshare-pid --unshare-net".split(" "),
        ...["--uid", `${this.uid}`, "--gid", `${this.uid}`],
        ...["--die-with-parent", "--bind", this.root, "/"],
        // For another user, --dev nests a second namespace that nsenter could not go through.
        ...(this.uid ? ["--dev-bind", "/dev", "/dev"] : ["--dev", "/dev"]),

        ...programs.flatMap((dir) => ["--ro-bind-try", dir, dir]),
        ..."--proc /proc --tmpfs /tmp --chdir /".split(" "),
        ...more,
        ...["sh", "-c", "echo && exec sleep infinity"],
      ],
      {
        stdio: ["ignore", "pipe", "inherit"],
        env: { PATH },
        detached: true,
        ...this.owner,
      },
    );
    this.#ended = once(bwrap, "exit").then(() => {
      this.pid = this.#started = undefined;
    });
    await Promise.race([once(bwrap.stdout, "data"), this.#ended]);
    [this.pid] = childrenOf(bwrap.pid);
    if (!this.pid) throw new Error("bwrap did not start");
  }

  /** To each of its processes. @param {NodeJS.Signals} signal */
  signalAll(signal) {
    const own = this.pid && pidNamespace(String(this.pid));
    for (const pid of own ? readdirSync("/proc") : [])
      if (/^\d+$/.test(pid) && pidNamespace(pid) === own)
        signalIfAlive(Number(pid), signal);
    if (signal !== "SIGCONT") return;
    this.#continueChildren();
    setTimeout(() => this.#continueChildren(), 200);
  }

  /** nsenter stops itself, a moment after its program has been stopped. */
  #continueChildren() {
    for (const child of this.#children) child.kill("SIGCONT");
  }

  /** Resolves when every process in it is gone. */
  async stop() {
    await this.#started;
    if (this.pid) signalIfAlive(this.pid, "SIGKILL");
    const urging = setInterval(() => this.#continueChildren(), 20);
    await this.#ended;
    clearInterval(urging);
  }

  async remove() {
    await this.stop();
    await run("sh", ["-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', this.root]);
  }

  /** Copies its disk into a directory, such as another jail's root. @param {string} target */
  async copyTo(target) {
    mkdirSync(target, { recursive: true });
    await run("cp", ["-a", `${this.root}/.`, target]);
  }

  /**
   * Starts a program in it. The child is nsenter, which ends as that program does.
   * @param {string[]} argv
   * @param {{ env?: Record<string, string>, cwd?: string }} [options]
   */
  spawn(argv, { env, cwd = "/" } = {}) {
    const variables = Object.entries({ PATH, HOME: "/root", ...env });
    const child = spawn(
      "nsenter",
      [
        `--target=${this.pid}`,
        ..."--user --preserve-credentials --mount --pid --net --root".split(
          " ",
        ),
        ...["env", `--chdir=${cwd}`, "--"],
        ...variables.map(([name, value]) => `${name}=${value}`),
        ...argv,
      ],
      { env: { PATH }, detached: true, ...this.owner },
    );
    this.#children.add(child);
    child.on("exit", () => this.#children.delete(child));
    child.stdin.on("error", () => {});
    return child;
  }

  /**
   * Signals the program that `spawn` started, and none of its descendants.
   * @param {import("node:child_process").ChildProcess} child
   * @param {NodeJS.Signals | number} signal
   */
  signal(child, signal) {
    if (child.exitCode !== null || child.signalCode !== null) return;
    const [program] = childrenOf(child.pid);
    if (program) signalIfAlive(program, signal);
    else setTimeout(() => this.signal(child, signal), 5);
  }
}
