// One sandbox: a record in a Durable Object's storage, and the container that the object owns.
import { DurableObject } from "cloudflare:workers";
import { Refusal, answerWith } from "./refusal.js";

/**
 * @typedef {object} Stored
 * @property {string} id
 * @property {string} name
 * @property {string} createdAt
 * @property {Record<string, string>} labels
 * @property {string} image
 * @property {ContainerStartupOptions["instance"]} instance
 * @property {boolean} internet
 * @property {number} idleMs how long it may go with no shell and no live run
 * @property {string} [disk] the id of the snapshot that it starts from
 * @property {boolean} isUp its container should be running
 * @property {number} usedAt
 */

const DEFAULTS = {
  image: "cloudflare/debian-trixie",
  instance: "standard-1",
  internet: true,
};
const HELPER_DIR = "/var/tmp/.sbxfs";
const BOOT_MS = 120_000;
const CHECK_MS = 60_000;
const HOLD_MS = 5_000;
// The alarm keeps the container running. This ends it only if alarms have stopped coming.
const INACTIVITY_MS = 30 * 60_000;

/** @extends {DurableObject<import("./worker.js").Env>} */
export class Sandbox extends DurableObject {
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  /** The status to show while a change is under way. @type {string | undefined} */
  #passing;
  #shells = 0;

  get container() {
    if (!this.ctx.container)
      throw new Error("the Worker has no container configured");
    return this.ctx.container;
  }

  /** @returns {Promise<Stored | undefined>} */
  #load() {
    return this.ctx.storage.get("record");
  }

  /** @param {Stored} record */
  #store(record) {
    return this.ctx.storage.put("record", record);
  }

  /** @param {string | null} id */
  async #find(id) {
    const record = await this.#load();
    if (record && (!id || id === record.id)) return record;
    throw new Refusal(404, "no_sandbox", "there is no such sandbox");
  }

  /** Changes take turns, in the order in which they came. @template T @param {() => Promise<T>} change */
  #inTurn(change) {
    const done = this.#queue
      .then(change)
      .finally(() => (this.#passing = undefined));
    this.#queue = done.catch(() => {});
    return done;
  }

  /** It waits for no change, and starts nothing. */
  async describe() {
    const record = await this.#load();
    if (!record) return null;
    const up = this.container.running ? "running" : "lost";
    const down = this.container.running ? "stopping" : "stopped";
    const { id, name, createdAt, labels, image, instance, internet } = record;
    const status = this.#passing ?? (record.isUp ? up : down);
    return { id, name, createdAt, labels, image, instance, internet, status };
  }

  /** For a copy: its settings, and its disk as it is now. @param {string} id */
  copy(id) {
    return this.#inTurn(async () => {
      const record = await this.#find(id);
      const { image, instance, internet } = record;
      return {
        image,
        instance,
        internet,
        disk: record.isUp ? await this.#saveDisk() : record.disk,
      };
    });
  }

  /** @param {Request} request */
  async fetch(request) {
    const url = new URL(request.url);
    const [, , , name, verb = ""] = url.pathname.split("/");
    const find = () => this.#find(url.searchParams.get("id"));
    try {
      switch (`${request.method} ${verb}`) {
        case "GET shell":
          return await this.#inTurn(async () => this.#openShell(await find()));
        case "DELETE ":
          await this.#inTurn(async () => this.#remove(await find()));
          return new Response(null, { status: 204 });
        case "POST ":
          await this.#create(name, await request.json());
          break;
        case "POST start":
          await this.#inTurn(async () => this.#start(await find()));
          break;
        case "POST stop":
          await this.#inTurn(async () => this.#stop(await find()));
          break;
        case "GET ":
          break;
        default:
          throw new Refusal(404, "no_route", "the Worker has no such route");
      }
      await find();
      return Response.json(await this.describe());
    } catch (error) {
      return answerWith(error);
    }
  }

  /** @param {string} name @param {any} request */
  #create(name, { source, start, labels, idleMs, image, instance, internet }) {
    return this.#inTurn(async () => {
      if (await this.#load())
        throw new Refusal(409, "taken", `the sandbox ${name} already exists`);
      if (source?.name === name)
        throw new Refusal(400, "invalid", "a sandbox cannot be its own source");
      const origin = source
        ? await this.env.SANDBOX.getByName(source.name).copy(source.id)
        : { ...DEFAULTS, image: image ?? DEFAULTS.image, disk: undefined };
      /** @type {Stored} */
      const record = {
        ...{
          id: crypto.randomUUID(),
          name,
          createdAt: new Date().toISOString(),
          labels,
          idleMs,
        },
        ...{ image: origin.image, disk: origin.disk, isUp: false, usedAt: 0 },
        instance: instance ?? origin.instance,
        internet: internet ?? origin.internet,
      };
      await this.env.INDEX.getByName("index").add(name);
      if (!start) return this.#store(record);
      await this.#start(record).catch(async (error) => {
        await this.#remove(record);
        throw error;
      });
    });
  }

  /** @param {Stored} record */
  async #start(record) {
    if (record.isUp) return this.#checkIsRunning();
    this.#passing = "starting";
    await this.#endContainer();
    await this.#store({ ...record, isUp: true, usedAt: Date.now() });
    await this.#checkLater(record);
    try {
      await this.#boot(record);
    } catch (error) {
      await this.#endContainer();
      await this.#store(record);
      throw error;
    }
  }

  /** `start` returns before the container can run a command. @param {Stored} record */
  async #boot({ disk, image, instance, internet }) {
    const { container } = this;
    container.start({
      ...(disk
        ? { containerSnapshot: { id: disk } }
        : { image: container.images[image] ?? image }),
      ...{
        instance,
        enableInternet: internet,
        entrypoint: ["sleep", "infinity"],
      },
    });
    await container.setInactivityTimeout(INACTIVITY_MS);
    for (const deadline = Date.now() + BOOT_MS; ; await scheduler.wait(50)) {
      try {
        return await this.#run("true");
      } catch (error) {
        if (!container.running || Date.now() > deadline)
          throw new Refusal(
            500,
            "no_boot",
            `the container did not start: ${error}`,
          );
      }
    }
  }

  /** A container's disk ends with it, so it is not ended unless that was saved. @param {Stored} record */
  async #stop(record) {
    if (record.isUp) {
      const disk = await this.#saveDisk();
      await this.#store({ ...record, disk, isUp: false });
    }
    await this.#endContainer();
  }

  /** @param {Stored} record */
  async #remove({ name }) {
    await this.#endContainer();
    await this.ctx.storage.deleteAlarm();
    await this.ctx.storage.deleteAll();
    await this.env.INDEX.getByName("index").remove(name);
  }

  async #endContainer() {
    if (this.container.running) await this.container.destroy();
  }

  #checkIsRunning() {
    if (!this.container.running)
      throw new Refusal(409, "not_running", "its container is not running");
  }

  async #saveDisk() {
    this.#checkIsRunning();
    await this.#run("sync");
    return (await this.container.snapshotContainer({})).id;
  }

  /** @param {string} script */
  #spawn(script) {
    return this.container.exec(["/bin/sh", "-c", script], {
      stdout: "ignore",
      stderr: "ignore",
    });
  }

  /** @param {string} script */
  async #run(script) {
    const status = await (await this.#spawn(script)).exitCode;
    if (status) throw new Error(`'${script}' exited with ${status}`);
  }

  /** @param {Stored} record */
  async #openShell(record) {
    this.#checkIsRunning();
    await this.#store({ ...record, usedAt: Date.now() });
    const shell = await this.container.exec(["/bin/sh"], {
      stdin: "pipe",
      stderr: "ignore",
    });
    const input = /** @type {WritableStream} */ (shell.stdin).getWriter();
    const [client, server] = Object.values(new WebSocketPair());
    server.binaryType = "arraybuffer";
    server.accept();
    this.#shells++;
    let isOpen = true;
    const hangUp = () => {
      if (!isOpen) return;
      isOpen = false;
      this.#shells--;
      input.close().catch(() => {});
      server.close(1000);
    };
    server.addEventListener("message", ({ data }) =>
      input.write(new Uint8Array(data)).catch(hangUp),
    );
    server.addEventListener("close", hangUp);
    server.addEventListener("error", hangUp);
    const output = new WritableStream({ write: (bytes) => server.send(bytes) });
    shell.stdout?.pipeTo(output).then(hangUp, hangUp);
    return new Response(null, { status: 101, webSocket: client });
  }

  /** @param {Stored} record */
  #checkLater({ idleMs }) {
    return this.ctx.storage.setAlarm(
      Date.now() + Math.min(CHECK_MS, idleMs / 2),
    );
  }

  /** The helper's `hold` ends within seconds unless it has a live run or a link. */
  async #isInUse() {
    if (this.#shells) return true;
    const hold = await this.#spawn(
      `exec ${HELPER_DIR}/sbxfs-helper hold ${HELPER_DIR}`,
    );
    const hasEnded = await Promise.race([
      hold.exitCode.then(() => true),
      scheduler.wait(HOLD_MS),
    ]);
    if (!hasEnded) hold.kill(9);
    return !hasEnded;
  }

  /** Keeps a sandbox running while it is in use, and stops it once it has been left. @param {Stored} before */
  async #stopIfIdle(before) {
    await this.container.setInactivityTimeout(INACTIVITY_MS);
    if (this.#passing) return;
    const isInUse = before.isUp && (await this.#isInUse());
    await this.#inTurn(async () => {
      const record = await this.#load();
      if (record?.id !== before.id) return;
      if (record.isUp && (isInUse || this.#shells))
        await this.#store({ ...record, usedAt: Date.now() });
      else if (!record.isUp || Date.now() - record.usedAt >= record.idleMs)
        await this.#stop(record);
    });
  }

  /** The next alarm is set only afterwards, since to the helper one check looks like a client. */
  async alarm() {
    const record = await this.#load();
    if (!record || (!this.container.running && !this.#passing)) return;
    try {
      if (this.container.running) await this.#stopIfIdle(record);
    } finally {
      await this.#checkLater(record);
    }
  }
}
