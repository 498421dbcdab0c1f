// A box's life. serve answers when a change is over, and the hosted service when it has begun.
import { randomBytes } from "node:crypto";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Jail } from "../lib/jail.js";
import { Refusal } from "../lib/server.js";
import { home, setting } from "../lib/util.js";
import { Execution } from "./execution.js";

export const isHosted = process.argv[2] === "hosted";

/** @param {string} habit */
export const hasHabit = (habit) =>
  setting("habits").split(/\s+/).includes(habit);

const LAG_MS = 60;

export class Box {
  /** @type {Set<Box>} */
  static all = new Set();
  id = `a${randomBytes(6).toString("hex")}`;
  status = "configured";
  created = new Date().toISOString();
  /** @type {Map<string, Execution>} */
  executions = new Map();
  /** @type {number | undefined} */
  exitCode;
  /** The change under way. @type {Promise<void> | undefined} */
  pending;

  /** @param {string} lane @param {any} wish the body of a create, which is kept as ID.json */
  constructor(lane, wish) {
    this.lane = lane;
    this.wish = wish;
    this.name = wish.name ?? null;
    const memory = wish.memory_mib ?? 1024;
    this.memory = isHosted ? Math.ceil(memory / 1024) * 1024 : memory;
    const uid = hasHabit("ignores-user") ? 0 : parseInt(wish.user) || 0;
    this.jail = new Jail(`${home}/${this.id}`, uid);
    writeFileSync(`${this.jail.root}.json`, JSON.stringify(wish));
    Box.all.add(this);
  }

  /** A test can have any status reported, by writing it in ID.status. */
  toJSON() {
    const told = setting(`${this.id}.status`);
    return {
      box_id: this.id,
      name: this.name,
      status: told || this.status,
      created_at: told ? "2020-01-01T00:00:00Z" : this.created,
      updated_at: this.created,
      image: this.wish.image ?? (isHosted ? "base" : "alpine:latest"),
      cpus: this.wish.cpus ?? 1,
      memory_mib: this.memory,
      labels: {},
      auto_stop: this.wish.auto_stop ?? (isHosted ? 900 : 0),
      exit_code: isHosted ? undefined : this.exitCode,
    };
  }

  /** @param {() => Promise<void>} work */
  async #change(work) {
    while (this.pending) await this.pending;
    await (this.pending = work().finally(() => (this.pending = undefined)));
  }

  #checkIsSettled() {
    if (isHosted && this.pending)
      throw new Refusal(400, "Box state change in progress");
  }

  async #boot() {
    if (this.status === "running") return;
    await this.jail.start();
    this.status = "running";
    this.exitCode = undefined;
    if (isHosted || !this.wish.entrypoint) return;
    const main = this.jail.spawn([
      ...this.wish.entrypoint,
      ...(this.wish.cmd ?? []),
    ]);
    main.on("exit", (code) => {
      if (code === null || this.status !== "running") return;
      this.exitCode = code;
      this.#change(() => this.#halt());
    });
  }

  async #halt() {
    this.status = "stopping";
    await this.jail.stop();
    if (isHosted) await sleep(LAG_MS);
    this.status = "stopped";
  }

  /** serve boots a failed box again, but not one that it has lost track of. */
  async start() {
    const told = setting(`${this.id}.status`);
    if (told === "unknown")
      throw new Refusal(409, "Cannot start box in unknown state");
    if (told === "failed") rmSync(`${this.jail.root}.status`);
    if (this.wish.image === "missing") {
      this.status = "failed";
      throw new Refusal(
        422,
        "failed to pull image 'missing': manifest unknown",
      );
    }
    if (this.status === "configured" && this.pending) return this.pending;
    this.#checkIsSettled();
    if (!isHosted || !hasHabit("slow-boot"))
      return this.#change(() => this.#boot());
    this.#change(() => sleep(4 * LAG_MS).then(() => this.#boot()));
    throw new Refusal(408, "Timed out waiting for box to start");
  }

  async stop() {
    if (!isHosted) return this.#change(() => this.#halt());
    this.#checkIsSettled();
    if (this.status !== "running") throw new Refusal(400, "Box is not started");
    this.#change(() => sleep(LAG_MS).then(() => this.#halt()));
  }

  async remove() {
    this.#checkIsSettled();
    const removal = this.#change(async () => {
      await this.#halt();
      this.status = "stopping";
      await this.jail.remove();
      Box.all.delete(this);
    });
    if (!isHosted) await removal;
  }

  /**
   * Rlimits stand for the machine's size. A sixteenth of the disk spares tests from filling it.
   * @param {any} request @param {string} boxKey the id or name in its URL
   */
  async exec({ command, args = [], env, working_dir }, boxKey) {
    const resumes = isHosted
      ? this.wish.auto_resume !== false
      : !this.wish.entrypoint;
    if (this.status !== "running" && !resumes)
      throw new Refusal(409, "box is stopped");
    if (this.status !== "running") await this.#change(() => this.#boot());
    const limits = [
      ...(this.wish.memory_mib ? [`--data=${this.memory * 2 ** 20}`] : []),
      ...(this.wish.disk_size_gb
        ? [`--fsize=${this.wish.disk_size_gb * 2 ** 26}`]
        : []),
    ];
    const execution = new Execution(
      this.jail,
      ["prlimit", ...limits, "--", command, ...args],
      { env: { ...this.wish.env, ...env }, cwd: working_dir },
      boxKey,
    );
    this.executions.set(execution.id, execution);
    return execution.id;
  }

  /** @param {string} target */
  async #copyDisk(target) {
    if (this.status === "configured")
      throw new Refusal(500, "Container disk not found");
    if (this.status === "running" && hasHabit("copies-only-stopped"))
      throw new Refusal(409, "the box must be stopped");
    await this.#change(async () => {
      const before = this.status;
      if (before === "running") this.status = "paused";
      await this.jail.copyTo(target);
      this.status = before;
    });
  }

  /** @param {string} name */
  async clone(name) {
    const copy = new Box(this.lane, { ...this.wish, name });
    Box.all.delete(copy);
    await this.#copyDisk(copy.jail.root);
    copy.status = "stopped";
    Box.all.add(copy);
    return copy;
  }

  /** @param {string} name */
  async snapshot(name) {
    const place = `${this.jail.root}@${name}`;
    if (existsSync(place))
      throw new Refusal(
        409,
        `snapshot '${name}' already exists for box '${this.id}'`,
      );
    await this.#copyDisk(place);
    const created_at = Math.floor(Date.now() / 1000);
    return {
      id: name,
      box_id: this.id,
      name,
      created_at,
      container_disk_bytes: 1,
      size_bytes: 1,
    };
  }

  /** @param {string} name */
  async restore(name) {
    const place = `${this.jail.root}@${name}`;
    if (this.status === "running")
      throw new Refusal(409, "the box must be stopped");
    if (!existsSync(place))
      throw new Refusal(404, `snapshot '${name}' not found`);
    await this.#change(async () => {
      await this.jail.remove();
      await new Jail(place).copyTo(this.jail.root);
    });
  }
}
