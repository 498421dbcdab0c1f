// One sandbox: its sessions, its snapshots, and the jail that stands for its machine.
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Jail } from "../lib/jail.js";
import { hasHabit, home } from "../lib/util.js";

const LAG_MS = 60;
export const CWD = "/vercel/sandbox";

/** @param {string} kind */
export const newId = (kind) => `${kind}_${randomBytes(8).toString("hex")}`;

/** @type {Map<string, any>} */
export const snapshots = new Map();

/** @param {string} id */
const diskOf = (id) => new Jail(`${home}/${id}`);

export class Sandbox {
  /** @type {Set<Sandbox>} */
  static all = new Set();
  createdAt = Date.now();
  /** @type {any} */
  session;
  /** @type {Jail | undefined} */
  jail;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;

  /** @param {string} project @param {any} settings kept as NAME.json @param {string} [snapshotId] */
  constructor(project, settings, snapshotId) {
    this.project = project;
    this.settings = settings;
    this.snapshotId = snapshotId;
    writeFileSync(`${home}/${settings.name}.json`, JSON.stringify(settings));
  }

  /** Each session starts from the last snapshot, and is pending for a moment. */
  async boot() {
    const { timeout = 300000, resources, networkPolicy } = this.settings;
    const vcpus = resources?.vcpus ?? 2;
    const now = Date.now();
    const times = { requestedAt: now, createdAt: now, updatedAt: now };
    const session = {
      id: newId("sbx"),
      status: "pending",
      region: "iad1",
      cwd: CWD,
      ...times,
    };
    this.session = Object.assign(session, {
      vcpus,
      memory: vcpus * 2048,
      timeout,
      networkPolicy,
    });
    const jail = (this.jail = diskOf(session.id));
    if (this.snapshotId) await diskOf(this.snapshotId).copyTo(jail.root);
    mkdirSync(jail.root + CWD, { recursive: true });
    await jail.start();
    this.extend(0);
    sleep(LAG_MS).then(() => {
      if (session.status === "pending") session.status = "running";
    });
  }

  /** @param {number} ms */
  extend(ms) {
    this.session.timeout += ms;
    clearTimeout(this.#timer);
    const left = this.session.createdAt + this.session.timeout - Date.now();
    this.#timer = setTimeout(() => this.stop(), left);
  }

  async stop() {
    const { session, jail } = this;
    clearTimeout(this.#timer);
    session.status = "stopping";
    await jail?.stop();
    if (this.settings.persistent !== false && !hasHabit("loses-snapshots")) {
      session.status = "snapshotting";
      const id = newId("snap");
      await Promise.all([jail?.copyTo(diskOf(id).root), sleep(LAG_MS)]);
      snapshots.set(id, { id, sourceSessionId: session.id, status: "created" });
      this.snapshotId = id;
    }
    session.status = "stopped";
  }

  async remove() {
    clearTimeout(this.#timer);
    Sandbox.all.delete(this);
    await this.jail?.stop();
  }

  /** An address space stands for the machine's memory. @param {string[]} argv @param {Record<string, string>} [env] */
  spawn(argv, env) {
    const limit = `--as=${this.session.memory * 2 ** 20}`;
    return /** @type {Jail} */ (this.jail).spawn(["prlimit", limit, ...argv], {
      env,
    });
  }

  get listed() {
    const {
      name,
      tags,
      networkPolicy,
      persistent = true,
      image,
    } = this.settings;
    const { id, status, vcpus, memory, updatedAt } = this.session;
    return {
      ...{
        name,
        tags,
        networkPolicy,
        persistent,
        image,
        status,
        vcpus,
        memory,
        updatedAt,
      },
      createdAt: this.createdAt,
      currentSessionId: id,
      currentSnapshotId: this.snapshotId,
    };
  }

  toJSON() {
    return { sandbox: this.listed, session: this.session, routes: [] };
  }
}
