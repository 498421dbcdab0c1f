// The agent in each sandbox, behind E2B's proxy. It speaks the Connect protocol, in JSON.
import { Refusal } from "../lib/server.js";
import { setting } from "../lib/util.js";
import { Sandbox } from "./sandbox.js";

/** @typedef {import("../lib/server.js").Call} Call */
/** @typedef {import("../lib/server.js").Reply} Reply */

const PIECE = 32 << 10;

/** @param {Call} call */
function sandboxOf({ request: { headers } }) {
  const sandbox = [...Sandbox.all].find(
    ({ id }) => id === headers["e2b-sandbox-id"],
  );
  if (sandbox?.state !== "running" || headers["e2b-sandbox-port"] !== "49983")
    throw new Refusal(502, "The sandbox was not found");
  if (headers["x-access-token"] !== sandbox.token)
    throw new Refusal(401, "unauthorized access", "unauthenticated");
  if (headers["x-api-key"]) throw new Error("a sandbox was sent the API key");
  return sandbox;
}

/** @param {unknown} json @param {number} [flag] 2 for the last frame */
function frame(json, flag = 0) {
  const text = Buffer.from(JSON.stringify(json));
  const head = Buffer.from([flag, 0, 0, 0, 0]);
  head.writeUInt32BE(text.length, 1);
  return Buffer.concat([head, text]);
}

/**
 * The process outlives its stream, gets no end of input from it, and what it prints then is lost.
 * A stream is cut once it has carried $STANDIN/cut-after bytes.
 * @param {Sandbox} sandbox @param {any} request @param {import("node:http").ServerResponse} response
 */
function follow(
  sandbox,
  { process: { cmd, args = [], envs, cwd }, tag, stdin },
  response,
) {
  const child = sandbox.jail.spawn([cmd, ...args], {
    cwd: cwd ?? "/root",
    env: envs,
  });
  const pid = Number(child.pid);
  const cut = () => response.destroy();
  let carried = 0;
  const send = (/** @type {unknown} */ event) => {
    const bytes = frame({ event });
    const left = Number(setting("cut-after") || Infinity) - carried;
    carried += bytes.length;
    if (bytes.length <= left) response.write(bytes);
    else if (left >= 0) response.write(bytes.subarray(0, left), cut);
    else cut();
  };
  sandbox.processes.set(pid, { child, tag });
  sandbox.connections.add(cut);
  response.on("close", () => sandbox.connections.delete(cut));
  if (stdin === false) child.stdin.end();

  send({ start: { pid } });
  send({ keepalive: {} });
  for (const name of /** @type {const} */ (["stdout", "stderr"]))
    child[name].on("data", (/** @type {Buffer} */ bytes) => {
      for (let at = 0; at < bytes.length; at += PIECE)
        send({ data: { [name]: bytes.toString("base64", at, at + PIECE) } });
    });
  child.on("close", (code) => {
    sandbox.processes.delete(pid);
    send({
      end: {
        exitCode: code || undefined,
        exited: true,
        status: `exit status ${code}`,
      },
    });
    response.end(frame({}, 2));
  });
}

/** A user that does not exist is an error under a 200. @param {Call} call @returns {Reply} */
function start(call) {
  const sandbox = sandboxOf(call);
  const headers = { "Content-Type": "application/connect+json" };
  const user = atob(call.request.headers.authorization?.slice(6) ?? "").split(
    ":",
  )[0];
  const error = {
    code: "unauthenticated",
    message: `invalid username: '${user}'`,
  };
  if (!["", "root", "user"].includes(user))
    return { headers, body: frame({ error }, 2) };
  const request = JSON.parse(call.body.subarray(5).toString());
  return { headers, stream: (response) => follow(sandbox, request, response) };
}

/** @param {Call} call */
function inputOf(call) {
  const wanted = call.json.process;
  for (const [pid, { child, tag }] of sandboxOf(call).processes)
    if (pid === wanted.pid || (tag && tag === wanted.tag)) return child.stdin;
  throw new Refusal(404, "process not found", "not_found");
}

/** @param {Call} call */
async function sendInput(call) {
  const stdin = inputOf(call);
  await new Promise((resolve) =>
    stdin.write(Buffer.from(call.json.input.stdin, "base64"), resolve),
  );
  return { json: {} };
}

/** @param {Call} call */
function closeStdin(call) {
  inputOf(call).end();
  return { json: {} };
}

/** @type {import("../lib/server.js").Route[]} */
export const routes = [
  ["start", "POST /envd/process.Process/Start", start],
  ["input", "POST /envd/process.Process/SendInput", sendInput],
  ["close", "POST /envd/process.Process/CloseStdin", closeStdin],
];
