// A stand-in for E2B: its API, and under /envd the agent in each sandbox. Each lane has two teams,
// and the key says which is meant.
//
// As the real one does, it: destroys a sandbox whose time is up unless told to pause it; says 404 of
// another team's; pages by a header; lets names repeat, and gives a fork its source's metadata; and
// replaces a snapshot of the same name. Its snapshots hold the disk, but not the processes.
// Words in $STANDIN/habits: ignores-network.
import { rmSync } from "node:fs";
import { Jail } from "../lib/jail.js";
import { Refusal, serve } from "../lib/server.js";
import { hasHabit, home } from "../lib/util.js";
import { routes as envd } from "./envd.js";
import { Sandbox } from "./sandbox.js";

/** @typedef {import("../lib/server.js").Call} Call */

const PAGE = 2;

/** @type {Record<string, string | undefined>} */
const teams = {
  e2b_first_key: "acme",
  e2b_second_key: "acme",
  e2b_rival_key: "rival",
};

/** Disks, by the team and the name. @type {Map<string, string>} */
const snapshots = new Map();

/** @param {Call} call */
function teamOf({ lane, request }) {
  const key = request.headers["x-api-key"];
  if (!teams[String(key)]) throw new Refusal(401, `Invalid API key ${key}`);
  return `${lane}-${teams[String(key)]}`;
}

/** @param {Call} call */
const sandboxesOf = (call) => {
  const own = teamOf(call);
  return [...Sandbox.all].filter(({ team }) => team === own);
};

/** @param {Call} call @param {string} [state] the only one in which this call finds it */
function find(call, state) {
  const found = sandboxesOf(call).find(({ id }) => id === call.params.id);
  if (found && (!state || found.state === state)) return found;
  throw new Refusal(
    404,
    `Sandbox "${call.params.id}" doesn't exist or you don't have access to it`,
  );
}

/** @param {Call} call @param {string} template as NAME, or TEAM/NAME:TAG */
const snapshotKey = (call, template) =>
  `${teamOf(call)}/${template.replace(/.*\/|:.*/g, "")}`;

/** @param {Call} call @param {unknown[]} items */
function page({ query }, items) {
  const start = Number(query.get("nextToken"));
  const end = start + PAGE;
  /** @type {Record<string, string>} */
  const headers = end < items.length ? { "X-Next-Token": `${end}` } : {};
  return { json: items.slice(start, end), headers };
}

/** @param {Call} call @param {any} request @param {string | undefined} disk */
async function boot(call, request, disk) {
  const sandbox = new Sandbox(teamOf(call), request);
  if (disk) await new Jail(disk).copyTo(sandbox.jail.root);
  await sandbox.jail.start();
  sandbox.expireIn(request.timeout ?? 300);
  Sandbox.all.add(sandbox);
  return sandbox.brief;
}

/** @param {Call} call */
async function create(call) {
  const request = call.json;
  const disk = snapshots.get(snapshotKey(call, request.templateID));
  if (!disk && !["base", "code-interpreter-v1"].includes(request.templateID))
    throw new Refusal(404, `template '${request.templateID}' not found`);
  if (request.timeout > 3600)
    throw new Refusal(400, "Timeout cannot be greater than 1 hours");
  if (hasHabit("ignores-network")) delete request.allow_internet_access;
  return { status: 201, json: await boot(call, request, disk) };
}

/** @param {Call} call */
async function fork(call) {
  const source = find(call, "running");
  const sandbox = await boot(call, { ...source.request }, source.jail.root);
  return { status: 201, json: [{ sandbox }] };
}

/** @param {Call} call */
function list(call) {
  const filter = [...new URLSearchParams(call.query.get("metadata") ?? "")];
  const found = sandboxesOf(call).filter(({ request }) =>
    filter.every(([key, value]) => request.metadata?.[key] === value),
  );
  return page(
    call,
    found.reverse().map(({ listed }) => listed),
  );
}

/** @param {(sandbox: Sandbox, call: Call) => unknown} act @param {string} [state] */
const change = (act, state) => async (/** @type {Call} */ call) => {
  await act(find(call, state), call);
  return { status: 204 };
};

/** @param {Sandbox} sandbox */
function pause(sandbox) {
  if (sandbox.state === "paused")
    throw new Refusal(409, "the sandbox is already paused");
  sandbox.pause();
}

/** @param {Sandbox} sandbox @param {Call} call */
function setNetwork({ request }, { json }) {
  request.allow_internet_access = json.allow_internet_access;
  request.network = { allowPublicTraffic: request.network?.allowPublicTraffic };
}

/** @param {Call} call */
function connect(call) {
  find(call).connect(call.json.timeout ?? 300);
  return { status: 201, json: find(call).brief };
}

/** @param {string} key */
const describeSnapshot = (key) => ({
  snapshotID: `${key}:default`,
  names: [key],
});

/** @param {Call} call */
async function snapshot(call) {
  const key = snapshotKey(call, call.json.name);
  const disk = `${home}/snapshots/${key}`;
  rmSync(disk, { recursive: true, force: true });
  await find(call, "running").jail.copyTo(disk);
  find(call).cutConnections();
  snapshots.set(key, disk);
  return { status: 201, json: describeSnapshot(key) };
}

/** @param {Call} call */
function listSnapshots(call) {
  const keys = [...snapshots.keys()].filter((key) =>
    key.startsWith(`${teamOf(call)}/`),
  );
  return page(call, keys.map(describeSnapshot));
}

/** @param {Call} call */
function deleteSnapshot(call) {
  const key = snapshotKey(call, call.params.template);
  if (
    sandboxesOf(call).some(
      ({ request }) => snapshotKey(call, request.templateID) === key,
    )
  )
    throw new Refusal(
      400,
      "cannot delete the template because there are sandboxes using it",
    );
  if (!snapshots.delete(key)) throw new Refusal(404, "template not found");
  return { status: 204 };
}

serve({
  routes: [
    ["create", "POST /v2/sandboxes", create],
    ["list", "GET /v2/sandboxes", list],
    ["get", "GET /sandboxes/{id}", (call) => ({ json: find(call).detailed })],
    ["delete", "DELETE /sandboxes/{id}", change((sandbox) => sandbox.remove())],
    ["pause", "POST /sandboxes/{id}/pause", change(pause)],
    ["connect", "POST /v2/sandboxes/{id}/connect", connect],
    [
      "timeout",
      "POST /sandboxes/{id}/timeout",
      change((sandbox, { json }) => sandbox.expireIn(json.timeout), "running"),
    ],
    ["network", "PUT /sandboxes/{id}/network", change(setNetwork, "running")],
    ["fork", "POST /sandboxes/{id}/fork", fork],
    ["snapshot", "POST /sandboxes/{id}/snapshots", snapshot],
    ["snapshot-list", "GET /snapshots", listSnapshots],
    ["snapshot-delete", "DELETE /templates/{template}", deleteSnapshot],
    ...envd,
  ],
  refuse: ({ status, message, code }) => ({
    status,
    json: { code: code ?? status, message },
  }),
  close: () => Promise.all([...Sandbox.all].map(({ jail }) => jail.stop())),
});
