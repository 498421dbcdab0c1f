// The containers behind entry.js. $STANDIN/LANE:NAME.json has the options of each one's last start.
// Words in $STANDIN/habits: failing-snapshots.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { Jail } from "../lib/jail.js";
import { Refusal } from "../lib/server.js";
import { hasHabit, home } from "../lib/util.js";

/** @typedef {import("../lib/server.js").Call} Call */

/** @type {Map<string, { jail: Jail, isReady: boolean, end: (value?: unknown) => void }>} */
export const machines = new Map();

/** @param {Call} call */
function ready({ params }) {
  const machine = machines.get(params.name);
  if (!machine?.isReady) throw new Refusal(503, "the container is not ready");
  return machine.jail;
}

/** It answers when the container has ended. @param {Call} call */
async function run({ params: { name }, json }) {
  if (json.image === "absent") throw new Refusal(400, "there is no such image");
  writeFileSync(`${home}/${name}.json`, JSON.stringify(json));
  const jail = new Jail(`${home}/${randomUUID()}`);
  const machine = { jail, isReady: false, end: () => {} };
  const ended = new Promise((end) => Object.assign(machine, { end }));
  machines.set(name, machine);
  if (json.containerSnapshot)
    await new Jail(`${home}/${json.containerSnapshot.id}`).copyTo(jail.root);
  await jail.start();
  machine.isReady = true;
  await ended;
  await jail.remove();
  machines.delete(name);
  return { json: {} };
}

/** @param {Call} call */
function destroy({ params }) {
  machines.get(params.name)?.end();
  return { json: {} };
}

/** @param {Call} call */
async function snapshot(call) {
  if (hasHabit("failing-snapshots"))
    throw new Refusal(500, "the snapshot store is full");
  const id = randomUUID();
  await ready(call).copyTo(`${home}/${id}`);
  return { json: { id } };
}

/** Text messages are "end" and "kill" one way, and the exit status the other. @param {Call} call */
function exec(call) {
  const jail = ready(call);
  /** @param {import("ws").WebSocket} socket */
  function websocket(socket) {
    const child = jail.spawn(JSON.parse(call.query.get("argv") ?? ""));
    socket.on("error", () => {});
    socket.on("message", (data, isBinary) => {
      if (isBinary) child.stdin.write(data);
      else if (String(data) === "end") child.stdin.end();
      else jail.signal(child, "SIGKILL");
    });
    child.stdout.on("data", (bytes) => socket.send(bytes));
    child.on("close", (code) => {
      socket.send(String(code ?? 137));
      socket.close(1000);
    });
  }
  return { websocket };
}

/** @type {import("../lib/server.js").Route[]} */
export const routes = [
  ["machine", "POST /machines/{name}/run", run],
  ["machine", "POST /machines/{name}/destroy", destroy],
  ["machine", "POST /machines/{name}/snapshot", snapshot],
  ["machine", "GET /machines/{name}/exec", exec],
];
