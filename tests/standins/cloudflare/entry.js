// What workerd runs: the real Worker, with containers that are jails in main.js.
import worker, { Index, Sandbox as Real } from "./worker.js";

export { Index };

/** Each lane has Durable Objects of its own. The lane `unset` has no secret. */
function envOf(env, lane) {
  const within = (namespace) => ({
    getByName: (name) => namespace.getByName(`${lane}/${name}`),
  });
  const SBXFS_SECRET = lane === "unset" ? undefined : env.SBXFS_SECRET;
  return {
    SBXFS_SECRET,
    SANDBOX: within(env.SANDBOX),
    INDEX: within(env.INDEX),
  };
}

/** Like the real one, it starts in the background, and its disk ends with it. */
class Container {
  running = false;
  images = {};

  constructor(name) {
    this.url = `http://machines/machines/${name.replace("/", ":")}`;
  }

  async #ask(verb, json) {
    const response = await fetch(`${this.url}/${verb}`, {
      method: "POST",
      body: JSON.stringify(json),
    });
    if (!response.ok) throw new Error((await response.json()).error.message);
    return response.json();
  }

  start(options) {
    if (this.running) throw new Error("the container is running already");
    this.running = true;
    const end = () => (this.running = false);
    this.ended = this.#ask("run", options).then(end, end);
  }

  async destroy() {
    await this.#ask("destroy");
    await this.ended;
  }

  async setInactivityTimeout() {}

  snapshotContainer() {
    return this.#ask("snapshot");
  }

  async exec(argv) {
    const query = new URLSearchParams({ argv: JSON.stringify(argv) });
    const { webSocket } = await fetch(`${this.url}/exec?${query}`, {
      headers: { Upgrade: "websocket" },
    });
    if (!webSocket) throw new Error("the container is not ready");
    const { promise: exitCode, resolve } = Promise.withResolvers();
    const { readable: stdout, writable } = new TransformStream();
    const output = writable.getWriter();
    webSocket.binaryType = "arraybuffer";
    webSocket.accept();
    webSocket.addEventListener("message", ({ data }) => {
      if (typeof data === "string") resolve(Number(data));
      else output.write(new Uint8Array(data)).catch(() => {});
    });
    webSocket.addEventListener("close", () => output.close().catch(() => {}));
    const stdin = new WritableStream({
      write: (bytes) => webSocket.send(bytes),
      close: () => webSocket.send("end"),
    });
    return { stdin, stdout, exitCode, kill: () => webSocket.send("kill") };
  }
}

export class Sandbox extends Real {
  constructor(ctx, env) {
    super(ctx, envOf(env, ctx.id.name.split("/")[0]));
    Object.defineProperty(this, "container", {
      value: new Container(ctx.id.name),
    });
  }
}

export default {
  fetch: (request, env) =>
    worker.fetch(request, envOf(env, request.headers.get("X-Lane"))),
};
