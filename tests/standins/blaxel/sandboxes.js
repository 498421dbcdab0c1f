// The control plane's sandboxes.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../lib/server.js";
import { Sandbox } from "./sandbox.js";
import { checkName, has, page, sandboxOf, workspaceOf } from "./workspace.js";

/**
 * @typedef {import("../lib/server.js").Call} Call
 * @typedef {{ spec: any, labels: any, server: string, disk: { copyTo(target: string): Promise<void> } }} Source
 */

const LINGER_MS = 50;

/** @param {string} habit */
async function waitWhile(habit) {
  do await sleep(LINGER_MS);
  while (has(habit));
}

/** @param {any} spec */
function checkSpec({ runtime, lifecycle }) {
  const types = (lifecycle?.expirationPolicies ?? []).map(
    (/** @type {any} */ { type }) => type,
  );
  if (new Set(types).size < types.length)
    throw new Refusal(400, "a policy's type is repeated");
  if (runtime.ttl && !/^\d+[smhdw]$/.test(runtime.ttl))
    throw new Refusal(400, "the ttl is not valid");
  if (runtime.image === "absent")
    throw new Refusal(400, "there is no such image", "INVALID_IMAGE");
  if (runtime.memory > 65536)
    throw new Refusal(400, "that is too much memory", "QUOTA_EXCEEDED");
}

/** @param {Call} call @param {any} metadata @param {any} spec @param {Source} [source] */
async function deploy(call, metadata, spec, source) {
  const { sandboxes, volumes } = workspaceOf(call);
  checkName(metadata.name);
  checkSpec(spec);
  if (sandboxes.has(metadata.name))
    throw new Refusal(
      409,
      `${metadata.name} already exists`,
      "SANDBOX_ALREADY_EXISTS",
    );
  for (const { name } of spec.volumes ?? [])
    if (!volumes.has(name))
      throw new Refusal(400, `there is no volume ${name}`);
  if (has("drops-network")) delete spec.network;

  const sandbox = new Sandbox(call, metadata, spec);
  sandboxes.set(metadata.name, sandbox);
  await source?.disk.copyTo(sandbox.jail.root);
  await sandbox.boot();
  if (source?.server)
    await once(sandbox.spawn((sandbox.server = source.server)), "close");
  waitWhile("slow-deploys").then(() => {
    if (sandbox.record.status !== "DEPLOYING") return;
    if (spec.runtime.image !== "broken") sandbox.change({ status: "DEPLOYED" });
    else
      sandbox.change({
        status: "FAILED",
        events: [{ message: "the image does not boot" }],
      });
  });
  return sandbox;
}

/** @param {Call} call */
async function create(call) {
  const { metadata, spec } = call.json;
  if (!has("late-creates"))
    return { json: (await deploy(call, metadata, spec)).describe() };
  waitWhile("late-creates").then(() => deploy(call, metadata, spec));
  return {
    status: 504,
    body: "<html><title>504 Gateway Timeout</title></html>",
  };
}

/** Processes cannot be copied here, so the copy's server is started as the source's was. @param {Sandbox} sandbox @returns {Source} */
export function sourceOf({ record, server, jail }) {
  return {
    spec: record.spec,
    labels: record.metadata.labels,
    server,
    disk: jail,
  };
}

/** @param {Call} call @param {Source} source */
export async function fork(call, source) {
  const { targetName: name, targetType: type } = call.json;
  const spec = structuredClone({ ...source.spec, volumes: undefined });
  await deploy(call, { name, labels: source.labels }, spec, source);
  return { json: { name, type } };
}

/** @param {Call} call */
function list(call) {
  const text = call.query.get("q") ?? "";
  const records = [...workspaceOf(call).sandboxes.values()].map((sandbox) =>
    sandbox.describe(),
  );
  return page(
    call,
    records.filter(({ metadata }) => metadata.name.includes(text)),
  );
}

/** The whole record is replaced. @param {Call} call */
function update(call) {
  const sandbox = sandboxOf(call);
  const { metadata, spec } = sandbox.record;
  const wanted = call.json.spec;
  checkSpec(wanted);
  if (!wanted.network?.proxy !== !spec.network?.proxy)
    throw new Refusal(400, "the proxy cannot be turned on or off");
  if (
    JSON.stringify(wanted.runtime.envs) !==
    JSON.stringify(sandbox.describe().spec.runtime.envs)
  )
    throw new Error("a change of variables would have wiped the sandbox");
  wanted.runtime.envs = spec.runtime.envs;
  if (!has("ignores-updates"))
    sandbox.change({
      metadata: { ...metadata, labels: call.json.metadata.labels },
      spec: wanted,
    });
  return { json: sandbox.describe() };
}

/** @param {Call} call */
function remove(call) {
  const sandbox = sandboxOf(call);
  if (sandbox.record.status !== "DELETING")
    waitWhile("slow-deletes")
      .then(() => sandbox.remove())
      .then(() => workspaceOf(call).sandboxes.delete(call.params.name));
  sandbox.change({ status: "DELETING" });
  return { json: sandbox.describe() };
}

/** @param {string} from @param {string} during @param {string} to @param {(sandbox: Sandbox) => Promise<void>} work */
const passage = (from, during, to, work) => (/** @type {Call} */ call) => {
  const sandbox = sandboxOf(call);
  if (sandbox.record.status !== from)
    throw new Refusal(409, `it is ${sandbox.record.status}`);
  sandbox.change({ status: during });
  sleep(LINGER_MS).then(async () => {
    const fails = has("failing-archives");
    if (!fails && sandbox.record.status === during) await work(sandbox);
    if (sandbox.record.status === during)
      sandbox.change(
        fails
          ? { status: from, events: [{ message: "the store is full" }] }
          : { status: to },
      );
  });
  return { json: sandbox.describe() };
};

/** @type {import("../lib/server.js").Route[]} */
export const routes = [
  ["create", "POST /v0/sandboxes", create],
  ["list", "GET /v0/sandboxes", list],
  [
    "get",
    "GET /v0/sandboxes/{name}",
    (call) => ({ json: sandboxOf(call).describe() }),
  ],
  ["update", "PUT /v0/sandboxes/{name}", update],
  ["delete", "DELETE /v0/sandboxes/{name}", remove],
  [
    "archive",
    "POST /v0/sandboxes/{name}/archive",
    passage("DEPLOYED", "ARCHIVING", "ARCHIVED", (sandbox) => sandbox.halt()),
  ],
  [
    "unarchive",
    "POST /v0/sandboxes/{name}/unarchive",
    passage("ARCHIVED", "UNARCHIVING", "DEPLOYED", (sandbox) => sandbox.boot()),
  ],
  [
    "fork",
    "POST /v0/sandboxes/{name}/fork",
    (call) => fork(call, sourceOf(sandboxOf(call))),
  ],
];
