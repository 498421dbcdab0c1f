// A stand-in for Vercel Sandbox. Each lane is a team, which has any project that is asked for.
//
// As the real one does, it: stops a session when its time is up, and refuses to extend it past the
// plan's limit ($STANDIN/max-ms); forks the last snapshot however old, or the bare image; takes five
// tags; resumes on a mere GET that asks for it; and gives commands a terminal.
// Words in $STANDIN/habits: loses-snapshots, ignores-network.
import { once } from "node:events";
import { Refusal, serve } from "../lib/server.js";
import { hasHabit, setting } from "../lib/util.js";
import { CWD, Sandbox, newId, snapshots } from "./sandbox.js";
import { terminal } from "./terminal.js";

/** @typedef {import("../lib/server.js").Call} Call */
/** @typedef {import("../lib/server.js").Reply} Reply */

const PAGE = 2;

/** @type {Map<string, Sandbox>} */
const terminalTokens = new Map();

/** @param {Call} call */
const projectOf = ({ lane, query, json }) =>
  `${lane}/${query.get("projectId") ?? query.get("project") ?? json?.projectId}`;

/** @param {Call} call */
const sandboxesOf = (call) =>
  [...Sandbox.all].filter(({ project }) => project === projectOf(call));

/** @param {Call} call */
function find(call) {
  const found = sandboxesOf(call).find(
    ({ settings }) => settings.name === call.params.name,
  );
  if (found) return found;
  throw new Refusal(404, `Sandbox not found: ${call.params.name}`, "not_found");
}

/** @param {Sandbox} sandbox */
function checkIsSettled({ session: { status } }) {
  if (status === "stopping" || status === "snapshotting")
    throw new Refusal(422, "Try again in a moment", `sandbox_${status}`);
}

/** @param {Call} call */
function running({ params }) {
  const found = [...Sandbox.all].find(
    ({ session }) => session.id === params.session,
  );
  if (found) checkIsSettled(found);
  if (found && found.session.status !== "stopped") return found;
  throw new Refusal(410, "The session has stopped", "sandbox_stopped");
}

/** @param {Call} call @param {any} settings @param {string} [snapshotId] */
async function make(call, settings, snapshotId) {
  if (sandboxesOf(call).some((other) => other.settings.name === settings.name))
    throw new Refusal(400, `A sandbox named ${settings.name} already exists`);
  if (Object.keys(settings.tags ?? {}).length > 5)
    throw new Refusal(400, "Too many tags");
  if (settings.image === "absent")
    throw new Refusal(400, "The image was not found");
  if (hasHabit("ignores-network")) delete settings.networkPolicy;
  const sandbox = new Sandbox(projectOf(call), settings, snapshotId);
  await sandbox.boot();
  Sandbox.all.add(sandbox);
  return { json: sandbox };
}

/** @param {Call} call */
function fork(call) {
  const { settings, snapshotId } = find(call);
  return make(call, { ...settings, ...call.json }, snapshotId);
}

/** @param {Call} call */
function list(call) {
  const prefix = call.query.get("namePrefix") ?? "";
  const all = sandboxesOf(call).filter(({ settings }) =>
    settings.name.startsWith(prefix),
  );
  const start = Number(call.query.get("cursor"));
  const sandboxes = all.slice(start, start + PAGE).map(({ listed }) => listed);
  const next = start + PAGE < all.length ? `${start + PAGE}` : null;
  return { json: { sandboxes, pagination: { count: sandboxes.length, next } } };
}

/** @param {Call} call */
async function resume(call) {
  const sandbox = find(call);
  checkIsSettled(sandbox);
  if (sandbox.session.status === "stopped") await sandbox.boot();
  return { json: sandbox };
}

/** @param {(sandbox: Sandbox, call: Call) => unknown} act */
const onSandbox = (act) => async (/** @type {Call} */ call) => {
  const sandbox = find(call);
  await act(sandbox, call);
  return { json: { sandbox: sandbox.listed } };
};

/** It answers at once. @param {(sandbox: Sandbox, call: Call) => unknown} act */
const onSession = (act) => (/** @type {Call} */ call) => {
  const sandbox = running(call);
  act(sandbox, call);
  return { json: { session: sandbox.session } };
};

/** @param {Sandbox} sandbox @param {Call} call */
function extend(sandbox, { json: { duration } }) {
  if (
    sandbox.session.timeout + duration >
    Number(setting("max-ms") || 45 * 60000)
  )
    throw new Refusal(
      400,
      "The timeout exceeds the plan's limit",
      "sandbox_timeout_invalid",
    );
  sandbox.extend(duration);
}

/** @param {Call} call */
function offerTerminal(call) {
  const token = newId("terminal-token");
  terminalTokens.set(token, running(call));
  return {
    json: { url: `${call.base.replace("http", "ws")}/terminal`, token },
  };
}

/** @param {Call} call */
function attach({ query, request }) {
  const sandbox = terminalTokens.get(query.get("token") ?? "");
  if (request.headers.authorization)
    throw new Error("a terminal was sent the API's token");
  if (!sandbox) throw new Refusal(401, "The token is not valid");
  return { websocket: terminal(sandbox) };
}

/** For the SDK, which waits for it. @param {Call} call @returns {Promise<Reply>} */
async function runCommand(call) {
  const { command: name, args = [] } = call.json;
  const child = running(call).spawn(["env", `--chdir=${CWD}`, name, ...args]);
  const [exitCode] = await once(child, "exit");
  const command = {
    id: newId("cmd"),
    name,
    args,
    cwd: CWD,
    sessionId: call.params.session,
    startedAt: 0,
  };
  const lines = [null, exitCode].map(
    (exitCode) => `${JSON.stringify({ command: { ...command, exitCode } })}\n`,
  );
  return {
    headers: { "Content-Type": "application/x-ndjson" },
    body: lines.join(""),
  };
}

const SESSION = "/v2/sandboxes/sessions/{session}";

serve({
  routes: [
    [
      "create",
      "POST /v3/sandboxes",
      (call) => make(call, { name: newId("auto"), ...call.json }),
    ],
    ["list", "GET /v2/sandboxes", list],
    [
      "snapshot",
      "GET /v2/sandboxes/snapshots/{id}",
      ({ params }) => ({ json: { snapshot: snapshots.get(params.id) } }),
    ],
    ["resume", "GET /v2/sandboxes/{name}?resume=true", resume],
    ["get", "GET /v2/sandboxes/{name}", (call) => ({ json: find(call) })],
    [
      "update",
      "PATCH /v2/sandboxes/{name}",
      onSandbox(({ settings }, { json }) => Object.assign(settings, json)),
    ],
    [
      "delete",
      "DELETE /v2/sandboxes/{name}",
      onSandbox((sandbox) => sandbox.remove()),
    ],
    ["fork", "POST /v2/sandboxes/{name}/fork", fork],
    ["stop", `POST ${SESSION}/stop`, onSession((sandbox) => sandbox.stop())],
    ["extend", `POST ${SESSION}/extend-timeout`, onSession(extend)],
    [
      "policy",
      `POST ${SESSION}/network-policy`,
      onSession(({ session }, { json }) => (session.networkPolicy = json)),
    ],
    ["interactive", `POST ${SESSION}/interactive`, offerTerminal],
    ["command", `POST ${SESSION}/cmd`, runCommand],
    ["attach", "GET /terminal", attach],
  ],
  refuse: ({ status, message, code = "bad_request" }) => ({
    status,
    json: { error: { code, message } },
  }),
  admit({ request, query }, route) {
    if (route === "attach") return;
    if (
      !/^Bearer (.*\.)?vercel_right_token$/.test(
        request.headers.authorization ?? "",
      )
    )
      throw new Refusal(403, "Not authorized", "forbidden");
    if (query.get("teamId") !== "team_acme")
      throw new Refusal(403, "No such team", "forbidden");
  },
  close: () => Promise.all([...Sandbox.all].map((sandbox) => sandbox.remove())),
  maxMessage: 32 << 10,
});
