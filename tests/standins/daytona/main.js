// A stand-in for Daytona and its toolbox proxy. Each lane is an organization.
//
// As the real one does, it: answers before a change is made, and refuses another until then; stops
// a sandbox with no connection however busy it is; sizes only those built from an image; deletes an
// ephemeral one at a stop; pauses only virtual machines; and tells nobody when a snapshot fails.
// Words in $STANDIN/habits: loses-snapshots, ignores-network, stale-listing.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { Jail } from "../lib/jail.js";
import { Refusal, serve } from "../lib/server.js";
import { hasHabit, home } from "../lib/util.js";
import { Sandbox } from "./sandbox.js";
import { Terminal } from "./terminal.js";

/** @typedef {import("../lib/server.js").Call} Call */

const PAGE = 2;
const SMALL = { cpu: 1, memory: 1, disk: 3, sandboxClass: "container" };

/** @type {any[]} */
const snapshots = [
  { name: "daytona-small", size: SMALL },
  { name: "daytona-vm", size: { ...SMALL, sandboxClass: "linux-vm" } },
].map((own) => ({ ...own, id: randomUUID(), general: true, state: "active" }));

/** What the search index held at each lane's last listing. @type {Record<string, any[]>} */
const indexes = {};

/** @param {Call} call */
const sandboxesOf = ({ lane }) =>
  [...Sandbox.all].filter(
    (sandbox) => sandbox.lane === lane && sandbox.record.state !== "destroyed",
  );

/** @param {Call} call */
const snapshotsOf = ({ lane }) =>
  snapshots.filter((snapshot) => snapshot.general || snapshot.lane === lane);

/** @param {Call} call */
function find(call) {
  const { id } = call.params;
  const found = sandboxesOf(call).find(({ record }) =>
    [record.id, record.name].includes(id),
  );
  if (found) return found;
  throw new Refusal(404, `Sandbox with ID or name ${id} not found`);
}

/** @param {Call} call @param {string} wanted @param {number} status */
function findSnapshot(call, wanted, status) {
  const found = snapshotsOf(call).find(({ id, name }) =>
    [id, name].includes(wanted),
  );
  if (found) return found;
  throw new Refusal(status, `Snapshot ${wanted} not found`);
}

/** @param {Call} call @param {Sandbox} sandbox */
const shown = ({ base }, { record }) => ({
  ...record,
  toolboxProxyUrl: `${base}/toolbox/`,
});

/** @param {Call} call */
function create(call) {
  const asked = { ...call.json };
  if (!asked.buildInfo && (asked.cpu || asked.memory || asked.disk))
    throw new Refusal(400, "Cannot specify resources when using a snapshot");
  if (asked.cpu > 10) throw new Refusal(400, "Total CPU limit exceeded.");
  if (!asked.buildInfo) asked.snapshot ??= "daytona-small";
  const source = asked.snapshot && findSnapshot(call, asked.snapshot, 400);
  if (sandboxesOf(call).some(({ record }) => record.name === asked.name))
    throw new Refusal(409, `Sandbox with name ${asked.name} already exists`);
  if (hasHabit("ignores-network")) delete asked.networkBlockAll;
  const sandbox = new Sandbox(call.lane, {
    ...(source?.size ?? SMALL),
    ...asked,
  });
  sandbox.change("started", "creating", async () => {
    if (asked.buildInfo?.dockerfileContent === "FROM absent\n")
      return { state: "build_failed", errorReason: "pull access denied" };
    if (source?.lane)
      await new Jail(`${home}/${source.id}`).copyTo(sandbox.jail.root);
    await sandbox.jail.start();
  });
  return { json: shown(call, sandbox) };
}

/** @param {Call} call */
function list(call) {
  if (!hasHabit("stale-listing"))
    indexes[call.lane] = sandboxesOf(call).map((each) => shown(call, each));
  const all = indexes[call.lane];
  const start = Number(call.query.get("cursor"));
  const nextCursor = start + PAGE < all.length ? `${start + PAGE}` : null;
  return { json: { items: all.slice(start, start + PAGE), nextCursor } };
}

/** @param {Sandbox} sandbox @param {Call} call */
function takeSnapshot(sandbox, { lane, json: { name } }) {
  const { state, cpu, memory, disk, sandboxClass } = sandbox.record;
  if (sandboxClass !== "container" && state !== "stopped")
    throw new Refusal(400, "The sandbox must be stopped");
  sandbox.change(state, "snapshotting", async () => {
    if (hasHabit("loses-snapshots")) return;
    const id = randomUUID();
    const size = { cpu, memory, disk, sandboxClass };
    await sandbox.jail.copyTo(`${home}/${id}`);
    snapshots.push({ id, name, lane, size, state: "active", general: false });
  });
  sandbox.update({ state: "snapshotting" });
}

/** @param {Call} call */
function listSnapshots(call) {
  const all = snapshotsOf(call);
  const page = Number(call.query.get("page") ?? 1);
  const items = all.slice((page - 1) * PAGE, page * PAGE);
  return { json: { items, page, totalPages: Math.ceil(all.length / PAGE) } };
}

/** @param {Call} call */
function deleteSnapshot(call) {
  const snapshot = findSnapshot(call, call.params.id, 404);
  if (snapshot.general)
    throw new Refusal(403, "You cannot delete a general snapshot");
  if (snapshot.state !== "removing")
    setTimeout(() => snapshots.splice(snapshots.indexOf(snapshot), 1), 200);
  snapshot.state = "removing";
  return {};
}

/** @param {Sandbox} sandbox */
function pause(sandbox) {
  if (sandbox.record.sandboxClass === "container")
    throw new Refusal(422, "Pausing is not supported for this sandbox");
  sandbox.pause();
}

/** @param {Sandbox} sandbox @param {Call} call */
function setAutoStop(sandbox, { params }) {
  sandbox.update({ autoStopInterval: Number(params.minutes) });
  sandbox.noteActivity();
}

/** @param {Call} call */
function running(call) {
  const sandbox = find(call);
  if (!sandbox.jail.pid)
    throw new Refusal(400, "No IP address found. Is the Sandbox started?");
  return sandbox;
}

/** @param {Call} call */
function findTerminal(call) {
  const terminal = running(call).terminals.get(call.params.terminal);
  if (terminal) return terminal;
  throw new Refusal(404, "PTY session not found");
}

/** @param {Call} call */
function attach(call) {
  const terminal = findTerminal(call);
  return { websocket: terminal.attach.bind(terminal) };
}

/** For the SDK. @param {Call} call */
async function execute(call) {
  const child = running(call).spawn(["sh", "-c", call.json.command]);
  const [result, [exitCode]] = await Promise.all([
    text(child.stdout),
    once(child, "exit"),
  ]);
  return { json: { exitCode, result } };
}

/** For tests. @param {Call} call */
function holdings(call) {
  const words = [
    ...sandboxesOf(call).map(({ record }) => `${record.name}:${record.state}`),
    ...snapshotsOf(call).flatMap(({ general, name, state }) =>
      general || state === "removing" ? [] : name.replace(/-[0-9a-f]{16}$/, ""),
    ),
  ];
  return { body: words.join(" ") };
}

/** @param {(sandbox: Sandbox, call: Call) => unknown} act */
const on = (act) => (/** @type {Call} */ call) => {
  const sandbox = find(call);
  act(sandbox, call);
  return { json: shown(call, sandbox) };
};

/** @param {(call: Call) => unknown} act */
const answering = (act) => (/** @type {Call} */ call) => ({
  json: act(call) ?? {},
});

const PTY = "/toolbox/{id}/process/pty";

serve({
  routes: [
    ["create", "POST /sandbox", create],
    ["list", "GET /sandbox", list],
    ["get", "GET /sandbox/{id}", on(() => {})],
    ["delete", "DELETE /sandbox/{id}", on((sandbox) => sandbox.destroy())],
    ["start", "POST /sandbox/{id}/start", on((sandbox) => sandbox.start())],
    ["stop", "POST /sandbox/{id}/stop", on((sandbox) => sandbox.stop())],
    ["pause", "POST /sandbox/{id}/pause", on(pause)],
    ["autostop", "POST /sandbox/{id}/autostop/{minutes}", on(setAutoStop)],
    [
      "autodelete",
      "POST /sandbox/{id}/autodelete/0",
      on((sandbox) => sandbox.update({ autoDeleteInterval: 0 })),
    ],
    [
      "network",
      "POST /sandbox/{id}/network-settings",
      on((sandbox, { json }) => sandbox.update(json)),
    ],
    ["snapshot", "POST /sandbox/{id}/snapshot", on(takeSnapshot)],
    ["list-snapshots", "GET /snapshots", listSnapshots],
    [
      "get-snapshot",
      "GET /snapshots/{id}",
      answering((call) => findSnapshot(call, call.params.id, 404)),
    ],
    ["delete-snapshot", "DELETE /snapshots/{id}", deleteSnapshot],
    [
      "terminal",
      `POST ${PTY}`,
      answering((call) => ({
        sessionId: new Terminal(running(call), call.json).id,
      })),
    ],
    [
      "list-terminals",
      `GET ${PTY}`,
      answering((call) => ({
        sessions: [...running(call).terminals.keys()].map((id) => ({ id })),
      })),
    ],
    ["attach", `GET ${PTY}/{terminal}/connect`, attach],
    [
      "kill-terminal",
      `DELETE ${PTY}/{terminal}`,
      answering((call) => findTerminal(call).kill()),
    ],
    ["execute", "POST /toolbox/{id}/process/execute", execute],
    ["holdings", "GET /test/holdings", holdings],
  ],
  refuse: ({ status, message }, { path }) => ({
    status,
    json: { path, statusCode: status, message },
  }),
  admit({ request: { headers } }) {
    const isUser =
      headers.authorization === "Bearer right.jwt" &&
      headers["x-daytona-organization-id"];
    if (
      !isUser &&
      !/^Bearer dtn_right_key2?$/.test(headers.authorization ?? "")
    )
      throw new Refusal(401, "Invalid credentials");
  },
  close: () => Promise.all([...Sandbox.all].map(({ jail }) => jail.stop())),
  maxMessage: 64 << 10,
});
