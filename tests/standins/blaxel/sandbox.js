// One sandbox: its record, and the jail that stands for its machine.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Duplex, PassThrough } from "node:stream";
import { Jail } from "../lib/jail.js";
import { home, setting } from "../lib/util.js";
import { has } from "./workspace.js";

const REGION_WITH_NO_PROXY = "eu-fra-1";

/** Blaxel cannot make two of one name within a second. @type {Map<string, number>} */
const births = new Map();

export class Sandbox {
  /** @type {Map<string, any>} */
  previews = new Map();
  /** @type {Map<string, any>} */
  processes = new Map();
  /** @type {Map<string, any>} */
  mounts = new Map();
  hasBooted = false;
  /** The last command that left a server running, which a copy will have running too. */
  server = "";
  #holds = 0;
  /** @type {NodeJS.Timeout | undefined} */
  #standby;

  /** @param {import("../lib/server.js").Call} call @param {any} metadata @param {any} spec */
  constructor({ lane, base }, metadata, spec) {
    const root = join(home, lane, metadata.name);
    const birth = Math.max(Date.now(), (births.get(root) ?? 0) + 1000);
    births.set(root, birth);
    this.jail = new Jail(root);
    this.record = {
      metadata: {
        ...metadata,
        workspace: "acme",
        createdAt: new Date(birth).toISOString(),
        url: `${base}/run/${metadata.name}`,
      },
      spec: { region: "us-pdx-1", ...spec },
      status: "DEPLOYING",
      state: "RUNNING",
      /** @type {{ message: string }[]} */
      events: [],
    };
    for (const dir of ["blaxel", "var/tmp"])
      mkdirSync(join(root, dir), { recursive: true });
    this.change({});
  }

  /** Tests read the record from NAME.json, beside the disk. @param {Partial<Sandbox["record"]>} changes */
  change(changes) {
    Object.assign(this.record, changes);
    writeFileSync(`${this.jail.root}.new`, JSON.stringify(this.record));
    renameSync(`${this.jail.root}.new`, `${this.jail.root}.json`);
  }

  describe() {
    const record = structuredClone(this.record);
    for (const variable of record.spec.runtime.envs ?? [])
      variable.value = "****";
    for (const route of record.spec.network?.proxy?.routing ?? [])
      delete route.secrets;
    return record;
  }

  async boot() {
    const volumes = (this.record.spec.volumes ?? []).flatMap(
      (/** @type {any} */ volume) => [
        volume.readOnly && !has("ignores-read-only") ? "--ro-bind" : "--bind",
        join(this.jail.root, "../volumes.d", volume.name),
        volume.mountPath,
      ],
    );
    await this.jail.start(volumes);
    this.hasBooted = false;
    this.change({ state: "RUNNING" });
    this.hold()();
  }

  async halt() {
    this.hold()();
    await this.jail.stop();
    clearTimeout(this.#standby);
  }

  async remove() {
    await this.halt();
    await this.jail.remove();
  }

  /** Wakes it, and keeps it awake until the result is called. */
  hold() {
    clearTimeout(this.#standby);
    this.#holds++;
    if (this.record.state === "STANDBY") {
      this.jail.signalAll("SIGCONT");
      this.change({ state: "RUNNING" });
    }
    return () => {
      if (--this.#holds > 0 || !this.jail.pid) return;
      this.#standby = setTimeout(
        () => {
          this.jail.signalAll("SIGSTOP");
          this.change({ state: "STANDBY" });
        },
        Number(setting("standby-ms") || 15000),
      );
    };
  }

  /** An address space stands for the machine's memory. @param {string} command @param {Record<string, string>} [env] */
  spawn(command, env) {
    const limit = `--as=${this.record.spec.runtime.memory * 2 ** 20}`;
    const { network, region } = this.record.spec;
    if (network?.proxy && region !== REGION_WITH_NO_PROXY)
      env = { HTTPS_PROXY: "http://127.0.0.1:3128", ...env };
    return this.jail.spawn(["prlimit", limit, "sh", "-c", command], {
      cwd: "/blaxel",
      env: { HOME: "/blaxel", ...env },
    });
  }

  /** Not to 127.0.0.1, since the gateway cannot reach a server that is bound to that. @param {number} port */
  connect(port) {
    const release = this.hold();
    const nc = this.jail.spawn([
      "busybox",
      "nc",
      has("ipv6") ? "::1" : "127.0.0.2",
      String(port),
    ]);
    nc.on("exit", release);
    // Node destroys a child's stdin at its exit, which must not take the unread output with it.
    const writable = new PassThrough();
    writable.pipe(nc.stdin).on("error", () => {});
    return Duplex.from({ readable: nc.stdout, writable })
      .on("error", () => {})
      .on("close", () => this.jail.signal(nc, "SIGKILL"));
  }

  /** @param {string} path inside; a relative one starts from the working directory */
  hostPath(path) {
    return join(
      this.jail.root,
      join(path.startsWith("/") ? "/" : "/blaxel", path),
    );
  }

  /** @param {string} path */
  read(path) {
    return readFileSync(this.hostPath(path));
  }
}
