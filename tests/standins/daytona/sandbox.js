// One sandbox: its record, and the jail that stands for its container.
import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Jail } from "../lib/jail.js";
import { Refusal } from "../lib/server.js";
import { home, setting } from "../lib/util.js";

const LAG_MS = 40;
export const HOME = "/home/daytona";

export class Sandbox {
  /** @type {Set<Sandbox>} */
  static all = new Set();
  /** @type {Map<string, import("./terminal.js").Terminal>} */
  terminals = new Map();
  isPending = false;
  connections = 0;
  /** @type {NodeJS.Timeout | undefined} */
  #idleTimer;

  /** @param {string} lane @param {any} fields */
  constructor(lane, fields) {
    const id = randomUUID();
    this.lane = lane;
    this.record = {
      ...{ id, name: id, user: "daytona", target: "us", env: {}, labels: {} },
      ...{ networkBlockAll: false, autoStopInterval: 15 },
      ...{ autoDeleteInterval: -1, createdAt: new Date().toISOString() },
      ...fields,
    };
    this.update({ state: "unknown" });
    this.jail = new Jail(`${home}/${id}`);
    mkdirSync(this.jail.root + HOME, { recursive: true });
    Sandbox.all.add(this);
  }

  /** @param {object} fields */
  update(fields) {
    Object.assign(this.record, fields, { updatedAt: new Date().toISOString() });
  }

  /**
   * Answers at once with only the desired state changed, and refuses other changes meanwhile.
   * @param {string} desiredState @param {string} passing @param {() => Promise<object | void>} work
   */
  change(desiredState, passing, work) {
    if (this.isPending)
      throw new Refusal(409, "Sandbox state change in progress");
    this.isPending = true;
    this.update({ desiredState });
    sleep(LAG_MS).then(async () => {
      this.update({ state: passing });
      const [outcome] = await Promise.all([work(), sleep(LAG_MS)]);
      this.update({ state: desiredState, ...outcome });
      this.isPending = false;
      this.noteActivity();
    });
  }

  start() {
    this.change("started", "starting", async () => {
      await this.jail.start();
      this.jail.signalAll("SIGCONT");
    });
  }

  pause() {
    this.change("paused", "pausing", async () =>
      this.jail.signalAll("SIGSTOP"),
    );
  }

  stop() {
    if (this.record.autoDeleteInterval === 0) this.destroy();
    else this.change("stopped", "stopping", () => this.jail.stop());
  }

  /** Its name is free at once. */
  destroy() {
    this.change("destroyed", "destroying", () => this.jail.remove());
    this.update({ name: `DESTROYED_${this.record.name}_${Date.now()}` });
  }

  /** An open connection is activity, and a busy process is not. $STANDIN/minute-ms is the pace. */
  noteActivity() {
    clearTimeout(this.#idleTimer);
    const ms =
      this.record.autoStopInterval * Number(setting("minute-ms") || 60000);
    if (!ms || this.connections) return;
    this.#idleTimer = setTimeout(() => {
      if (this.record.state === "started" && !this.isPending) this.stop();
    }, ms);
  }

  /** An address space stands for its memory, and a file's size for its disk. @param {string[]} argv @param {object} [env] */
  spawn(argv, env) {
    const { memory, disk } = this.record;
    const limits = [`--as=${memory * 2 ** 30}`, `--fsize=${disk * 2 ** 30}`];
    return this.jail.spawn(["prlimit", ...limits, ...argv], {
      env: { HOME, ...this.record.env, ...env },
      cwd: HOME,
    });
  }
}
