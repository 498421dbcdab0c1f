// A stand-in for Cloudflare. The driver's real Worker runs under workerd, which is Cloudflare's own
// runtime. This server stands in front of it, to bring about failures, and behind it, as its containers.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, cpSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { connect } from "node:net";
import { serve } from "../lib/server.js";
import { home } from "../lib/util.js";
import { machines, routes } from "./machines.js";

/** @typedef {import("../lib/server.js").Call} Call */

const modules = ["entry.js", "worker.js", "sandbox.js", "refusal.js"];

/** Whatever the Worker fetches comes back to this server. @param {number} ownPort */
const configuration = (ownPort) => `
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "worker")],
  services = [
    (name = "machines", external = (address = "127.0.0.1:${ownPort}", http = ())),
    (name = "worker", worker = (
      modules = [${modules.map((name) => `(name = "${name}", esModule = embed "${name}")`)}],
      compatibilityDate = "2026-10-01",
      globalOutbound = "machines",
      durableObjectStorage = (inMemory = void),
      durableObjectNamespaces = [
        (className = "Sandbox", uniqueKey = "sandbox", preventEviction = true),
        (className = "Index", uniqueKey = "index", preventEviction = true),
      ],
      bindings = [
        (name = "SANDBOX", durableObjectNamespace = "Sandbox"),
        (name = "INDEX", durableObjectNamespace = "Index"),
        (name = "SBXFS_SECRET", text = "the-workers-secret"),
      ],
    )),
  ],
);`;

/** @type {import("node:child_process").ChildProcess | undefined} */
let workerd;
let port = 0;

/** @param {number} ownPort */
async function startWorkerd(ownPort) {
  const dir = `${home}/worker`;
  cpSync(
    new URL("../../../providers/drivers/cloudflare/worker", import.meta.url),
    dir,
    { recursive: true },
  );
  copyFileSync(new URL("entry.js", import.meta.url), `${dir}/entry.js`);
  writeFileSync(`${dir}/config.capnp`, configuration(ownPort));
  const program = createRequire(import.meta.url)("workerd").default;
  workerd = spawn(program, ["serve", `${dir}/config.capnp`, "--control-fd=3"], {
    stdio: ["ignore", "inherit", "inherit", "pipe"],
  });
  workerd.once("exit", () => process.exit(1));
  const [line] = await once(
    /** @type {import("node:stream").Readable} */ (workerd.stdio[3]),
    "data",
  );
  port = JSON.parse(line).port;
}

/** @param {Call} call @returns {Promise<import("../lib/server.js").Reply>} */
async function forward({ lane, method, path, query, request, body }) {
  const target = `${path}?${query}`;
  if (!request.headers.upgrade) {
    const response = await fetch(`http://127.0.0.1:${port}${target}`, {
      method,
      headers: {
        "X-Lane": lane,
        Authorization: request.headers.authorization ?? "",
      },
      body: body.length ? new Uint8Array(body) : undefined,
    });
    return { status: response.status, body: await response.text() };
  }
  const lines = Object.entries({ ...request.headers, "x-lane": lane }).map(
    (pair) => `${pair.join(": ")}\r\n`,
  );
  return {
    socket(outer) {
      const inner = connect({ port, host: "127.0.0.1", noDelay: true });
      inner.on("error", () => outer.destroy());
      outer.on("close", () => inner.destroy());
      inner.write(`GET ${target} HTTP/1.1\r\n${lines.join("")}\r\n`);
      outer.pipe(inner).pipe(outer);
    },
  };
}

async function close() {
  workerd?.removeAllListeners("exit").kill("SIGKILL");
  await Promise.all([
    workerd && once(workerd, "exit"),
    ...[...machines.values()].map(({ jail }) => jail.stop()),
  ]);
}

serve({
  routes: [
    ["list", "GET /v1/sandboxes", forward],
    ["create", "POST /v1/sandboxes/{name}", forward],
    ["get", "GET /v1/sandboxes/{name}", forward],
    ["delete", "DELETE /v1/sandboxes/{name}", forward],
    ["stop", "POST /v1/sandboxes/{name}/stop", forward],
    ["start", "POST /v1/sandboxes/{name}/start", forward],
    ["shell", "GET /v1/sandboxes/{name}/shell", forward],
    ...routes,
  ],
  refuse: ({ status, message }) => ({ status, json: { error: { message } } }),
  open: startWorkerd,
  close,
});
