// The gateway, and the server behind it in each sandbox.
import { once } from "node:events";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { Refusal } from "../lib/server.js";
import { home, setting } from "../lib/util.js";
import { previewOf } from "./resources.js";
import { find, has, workspaceOf } from "./workspace.js";

/**
 * @typedef {import("../lib/server.js").Call} Call
 * @typedef {import("../lib/server.js").Reply} Reply
 * @typedef {import("./sandbox.js").Sandbox} Sandbox
 */

/** @param {(call: Call, sandbox: Sandbox) => Reply | Promise<Reply>} handle */
const through = (handle) => async (/** @type {Call} */ call) => {
  const sandbox = workspaceOf(call).sandboxes.get(call.params.name);
  if (!sandbox)
    throw new Refusal(404, "there is no such workload", "WORKLOAD_NOT_FOUND");
  const isUp =
    sandbox.hasBooted &&
    sandbox.record.status === "DEPLOYED" &&
    !has("unavailable");
  sandbox.hasBooted = true;
  if (!isUp)
    throw new Refusal(
      404,
      "the workload is not available",
      "WORKLOAD_UNAVAILABLE",
    );
  if (call.body.length > 5e6)
    throw new Refusal(413, "it is too large", "REQUEST_ENTITY_TOO_LARGE");
  const release = sandbox.hold();
  try {
    return await handle(call, sandbox);
  } finally {
    release();
  }
};

function health() {
  const arch =
    setting("arch") || (process.arch === "x64" ? "amd64" : process.arch);
  return { json: { status: "ok", os: "linux", arch, version: "v0.2.0" } };
}

/** @param {Call} call @param {Sandbox} sandbox */
async function write({ json, body, params, request }, sandbox) {
  const target = sandbox.hostPath(params.path);
  const headers = { "Content-Type": String(request.headers["content-type"]) };
  try {
    if (json?.isDirectory) {
      mkdirSync(target, { recursive: true });
    } else {
      const form = json
        ? undefined
        : await new Response(new Uint8Array(body), { headers }).formData();
      const file = /** @type {File | undefined} */ (form?.get("file"));
      writeFileSync(
        target,
        file ? Buffer.from(await file.arrayBuffer()) : json.content,
        { mode: 0o644 },
      );
    }
  } catch (error) {
    throw new Refusal(422, String(error));
  }
  return { json: { path: params.path, message: "written" } };
}

/** @param {Call} call @param {Sandbox} sandbox */
function read({ params, query }, sandbox) {
  try {
    const body = sandbox.read(params.path);
    return query.get("download") === "true"
      ? { body }
      : { json: { content: String(body) } };
  } catch {
    throw new Refusal(404, "file or directory not found");
  }
}

/** @param {Call} call @param {Sandbox} sandbox */
async function run({ json }, sandbox) {
  const {
    command,
    env,
    keepAlive,
    timeout,
    name = `process-${sandbox.processes.size}`,
  } = json;
  appendFileSync(join(home, "audit"), `${command}\n`);
  if (sandbox.processes.get(name)?.status === "running")
    throw new Refusal(
      400,
      `process with name '${name}' already exists and is running`,
    );
  if (keepAlive && has("no-keep-alive"))
    throw new Refusal(400, "keepAlive is not in this plan");

  const child = sandbox.spawn(command, env);
  const state = {
    name,
    command,
    pid: String(child.pid),
    status: "running",
    exitCode: 0,
    stdout: "",
    stderr: "",
    logs: "",
  };
  sandbox.processes.set(name, state);
  if (keepAlive) child.on("exit", sandbox.hold());
  // The real one waits ten minutes.
  if (keepAlive && timeout !== 0) sandbox.jail.signal(child, "SIGKILL");
  const ended = Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]).then(([stdout, stderr, [code]]) => {
    const status = code === 0 ? "completed" : "failed";
    Object.assign(state, {
      stdout,
      stderr,
      logs: stdout + stderr,
      status,
      exitCode: code ?? -1,
    });
    if (code === 0 && / listen /.test(command)) sandbox.server = command;
  });
  if (json.waitForCompletion) await ended;
  return { json: state };
}

/** Cuts a connection after $STANDIN/cut-after bytes, wherever in a frame that falls. @param {import("node:stream").Duplex} inner @param {import("node:stream").Duplex} outer */
function splice(inner, outer) {
  let passed = 0;
  inner.on("data", (/** @type {Buffer} */ bytes) => {
    const room = Number(setting("cut-after") || Infinity) - passed;
    passed += bytes.length;
    if (bytes.length > room) {
      inner.destroy();
      outer.end(bytes.subarray(0, Math.max(room, 0)));
    } else if (!outer.write(bytes)) {
      inner.pause();
      outer.once("drain", () => inner.resume());
    }
  });
  const hangUp = () => {
    if (!outer.writableEnded)
      outer.end(
        passed ? "" : "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n",
      );
    outer.unpipe(inner).resume();
  };
  inner.on("end", hangUp).on("close", hangUp);
  outer.on("end", () => inner.destroy()).on("close", () => inner.destroy());
  outer.pipe(inner, { end: false });
}

/** @param {Call} call @param {Sandbox} sandbox @param {number} port @returns {Promise<Reply>} */
async function forward(
  { method, params, request: { headers }, body },
  sandbox,
  port,
) {
  const path = `/${params.rest ?? ""}`;
  if (headers.upgrade) {
    const lines = Object.entries(headers).map(
      ([name, value]) => `${name}: ${value}\r\n`,
    );
    return {
      socket(outer) {
        const inner = sandbox.connect(port);
        inner.write(`${method} ${path} HTTP/1.1\r\n${lines.join("")}\r\n`);
        splice(inner, outer);
      },
    };
  }
  const createConnection = () => /** @type {any} */ (sandbox.connect(port));
  try {
    const sent = httpRequest({
      method,
      path,
      headers: { ...headers, connection: "close" },
      createConnection,
    });
    const [response] = await once(
      sent.on("error", () => {}).end(body),
      "response",
    );
    return { status: response.statusCode, body: await buffer(response) };
  } catch {
    return { status: 502 };
  }
}

/** @param {Call} call @param {Sandbox} sandbox */
function reachPort(call, sandbox) {
  const port = Number(call.params.port);
  if (
    !sandbox.record.spec.runtime.ports?.some(
      (/** @type {any} */ { target }) => target === port,
    )
  )
    throw new Refusal(404, "that port is not declared", "ROUTE_NOT_FOUND");
  return forward(call, sandbox, port);
}

/** @param {Call} call @param {Sandbox} sandbox */
function visit(call, sandbox) {
  const { record, tokens } = previewOf(call);
  const token =
    call.request.headers["x-blaxel-preview-token"] ??
    call.query.get("bl_preview_token");
  if (call.request.headers["x-blaxel-authorization"])
    throw new Error("the account's key was sent to a preview");
  if (!record.spec.public && !(tokens.get(token) > Date.now()))
    throw new Refusal(
      401,
      `the token ${token} is not valid`,
      "AUTHENTICATION_REQUIRED",
    );
  return forward(call, sandbox, record.spec.port);
}

/** A mount is only noted. @param {Call} call @param {Sandbox} sandbox */
function mount(call, { mounts }) {
  const { driveName, mountPath } = call.json;
  if (!workspaceOf(call).drives.has(driveName))
    throw new Refusal(500, `Failed to mount drive: no ${driveName}`);
  mounts.set(mountPath, call.json);
  return { json: { ...call.json, success: true } };
}

/** @param {Call} call @param {Sandbox} sandbox */
function unmount({ params }, { mounts }) {
  if (!mounts.delete(`/${params.path}`))
    throw new Refusal(500, "Failed to unmount drive: it is not mounted");
  return { json: { success: true } };
}

/** @type {import("../lib/server.js").Route[]} */
export const routes = [
  ["health", "GET /run/{name}/health", through(health)],
  ["write", "PUT /run/{name}/filesystem/{path*}", through(write)],
  ["read", "GET /run/{name}/filesystem/{path*}", through(read)],
  ["process", "POST /run/{name}/process", through(run)],
  [
    "process-get",
    "GET /run/{name}/process/{id}",
    through((call, { processes }) => ({
      json: find(processes, call.params.id),
    })),
  ],
  ["mount", "POST /run/{name}/drives/mount", through(mount)],
  [
    "mount-list",
    "GET /run/{name}/drives/mount",
    through((_, { mounts }) => ({ json: { mounts: [...mounts.values()] } })),
  ],
  ["unmount", "DELETE /run/{name}/drives/mount/{path*}", through(unmount)],
  ["port", "* /run/{name}/port/{port}/{rest*}", through(reachPort)],
  ["visit", "* /preview/{name}/{preview}/{rest*}", through(visit)],
  ["visit", "* /preview/{name}/{preview}", through(visit)],
];
