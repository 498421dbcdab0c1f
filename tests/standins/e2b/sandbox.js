// One sandbox: its record, its timer, and the jail that stands for its machine.
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { Jail } from "../lib/jail.js";
import { home, setting } from "../lib/util.js";

export class Sandbox {
  /** @type {Set<Sandbox>} */
  static all = new Set();
  id = `i${randomBytes(10).toString("hex")}`;
  token = `envd-token-${randomBytes(8).toString("hex")}`;
  state = "running";
  startedAt = Date.now();
  endAt = 0;
  /** What to call when its connections are cut. @type {Set<() => void>} */
  connections = new Set();
  /** @type {Map<number, { child: import("node:child_process").ChildProcessWithoutNullStreams, tag?: string }>} */
  processes = new Map();
  /** @type {NodeJS.Timeout | undefined} */
  #timer;

  /** @param {string} team @param {any} request the body of its create, which is kept as ID.json */
  constructor(team, request) {
    this.team = team;
    this.request = request;
    this.jail = new Jail(`${home}/${this.id}`);
    writeFileSync(`${this.jail.root}.json`, JSON.stringify(request));
  }

  /** From now, but within the plan's limit, which $STANDIN/max-seconds can set. @param {number} seconds */
  expireIn(seconds) {
    const limit =
      this.startedAt + Number(setting("max-seconds") || 3600) * 1000;
    this.endAt = Math.min(Date.now() + seconds * 1000, limit);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(
      () => (this.request.autoPause ? this.pause() : this.remove()),
      this.endAt - Date.now(),
    );
  }

  cutConnections() {
    for (const cut of this.connections) cut();
  }

  pause() {
    clearTimeout(this.#timer);
    this.cutConnections();
    this.jail.signalAll("SIGSTOP");
    this.state = "paused";
    this.endAt = Date.now();
  }

  /** It only ever lengthens the life of one that is running. @param {number} seconds */
  connect(seconds) {
    if (this.state === "paused") {
      this.jail.signalAll("SIGCONT");
      this.state = "running";
      this.startedAt = Date.now();
    }
    this.expireIn(Math.max(seconds, (this.endAt - Date.now()) / 1000));
  }

  async remove() {
    clearTimeout(this.#timer);
    Sandbox.all.delete(this);
    this.cutConnections();
    await this.jail.remove();
  }

  /** As a create answers: with no state and no metadata. */
  get brief() {
    return {
      sandboxID: this.id,
      templateID: this.request.templateID,
      clientID: "client",
      envdVersion: "0.6.0",
      envdAccessToken: this.token,
    };
  }

  get listed() {
    return {
      ...this.brief,
      envdAccessToken: undefined,
      metadata: this.request.metadata,
      state: this.state,
      startedAt: new Date(this.startedAt).toISOString(),
      endAt: new Date(this.endAt).toISOString(),
      cpuCount: 2,
      memoryMB: 512,
      diskSizeMB: 10240,
    };
  }

  get detailed() {
    return {
      ...this.listed,
      envdAccessToken: this.token,
      allowInternetAccess: this.request.allow_internet_access ?? null,
      network: this.request.network,
    };
  }
}
