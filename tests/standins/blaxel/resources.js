// The control plane's snapshots, volumes, drives and previews.
import { randomUUID } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Jail } from "../lib/jail.js";
import { Refusal } from "../lib/server.js";
import { home } from "../lib/util.js";
import { fork, sourceOf } from "./sandboxes.js";
import {
  checkName,
  find,
  has,
  page,
  sandboxOf,
  workspaceOf,
} from "./workspace.js";

/**
 * @typedef {import("../lib/server.js").Call} Call
 * @typedef {import("../lib/server.js").Route} Route
 */

/** @param {Call} call */
const snapshotOf = (call) => find(workspaceOf(call).snapshots, call.params.id);

/** @param {Call} call */
async function takeSnapshot(call) {
  const { sandboxes, snapshots } = workspaceOf(call);
  const { name, source } = call.json;
  const record = { id: randomUUID(), name, source, status: "pending" };
  const original = sourceOf(find(sandboxes, source.name));
  const disk = new Jail(join(home, call.lane, "snapshots.d", record.id));
  await original.disk.copyTo(disk.root);
  snapshots.set(record.id, { record, source: { ...original, disk } });
  setTimeout(
    () => (record.status = has("failing-snapshots") ? "failed" : "ready"),
    30,
  );
  return { json: record };
}

/** @param {Call} call */
async function dropSnapshot(call) {
  await snapshotOf(call).source.disk.remove();
  workspaceOf(call).snapshots.delete(call.params.id);
  return { status: 204 };
}

/** @param {"volumes" | "drives"} kind @returns {Route[]} */
function storage(kind) {
  const all = (/** @type {Call} */ call) => workspaceOf(call)[kind];
  /** @param {Call} call @param {string} name */
  const dir = (call, name) => join(home, call.lane, `${kind}.d`, name);

  /** @param {Call} call @param {string} name */
  function describe(call, name) {
    const user = [...workspaceOf(call).sandboxes.values()].find(({ record }) =>
      record.spec[kind]?.some((/** @type {any} */ each) => each.name === name),
    );
    return {
      ...find(all(call), name),
      state: { attachedTo: user && `sandbox:${user.record.metadata.name}` },
    };
  }

  /** @param {Call} call */
  function create(call) {
    const { metadata, spec } = call.json;
    checkName(metadata.name);
    if (all(call).has(metadata.name))
      throw new Refusal(409, `${metadata.name} already exists`);
    mkdirSync(dir(call, metadata.name), { recursive: true });
    all(call).set(metadata.name, {
      metadata,
      spec: { region: "us-pdx-1", ...spec },
      status: "DEPLOYED",
    });
    return { json: describe(call, metadata.name) };
  }

  /** @param {Call} call */
  function remove(call) {
    const { name } = call.params;
    const { attachedTo } = describe(call, name).state;
    if (attachedTo) throw new Refusal(409, `it is attached to ${attachedTo}`);
    find(all(call), name).status = "DELETING";
    setTimeout(() => {
      rmSync(dir(call, name), { recursive: true, force: true });
      all(call).delete(name);
    }, 30);
    return { json: describe(call, name) };
  }

  return [
    [`${kind}-create`, `POST /v0/${kind}`, create],
    [
      `${kind}-list`,
      `GET /v0/${kind}`,
      (call) =>
        page(
          call,
          [...all(call).keys()].map((name) => describe(call, name)),
        ),
    ],
    [
      `${kind}-get`,
      `GET /v0/${kind}/{name}`,
      (call) => ({ json: describe(call, call.params.name) }),
    ],
    [`${kind}-delete`, `DELETE /v0/${kind}/{name}`, remove],
  ];
}

/** @param {Call} call */
export const previewOf = (call) =>
  find(sandboxOf(call).previews, call.params.preview);

/** @param {Call} call */
function makePreview(call) {
  const { previews } = sandboxOf(call);
  const { metadata, spec } = call.json;
  if (previews.has(metadata.name))
    throw new Refusal(409, `${metadata.name} already exists`);
  const url = `${call.base}/preview/${call.params.name}/${metadata.name}`;
  const record = { metadata, spec: { ...spec, url } };
  previews.set(metadata.name, { record, tokens: new Map() });
  return { json: record };
}

/** @param {Call} call */
function dropPreview(call) {
  const { record } = previewOf(call);
  sandboxOf(call).previews.delete(call.params.preview);
  return { json: record };
}

/** @param {Call} call */
function makeToken(call) {
  const { metadata, spec } = call.json;
  const token = `visitor-${randomUUID()}`;
  previewOf(call).tokens.set(token, Date.parse(spec.expiresAt));
  return { json: { metadata, spec: { ...spec, token } } };
}

/** @param {Map<string, any>} all */
const records = (all) => [...all.values()].map(({ record }) => record);
const PREVIEWS = "/v0/sandboxes/{name}/previews";

/** @type {Route[]} */
export const routes = [
  ["snapshot-create", "POST /v0/snapshots", takeSnapshot],
  [
    "snapshot-list",
    "GET /v0/snapshots",
    (call) => page(call, records(workspaceOf(call).snapshots)),
  ],
  [
    "snapshot-get",
    "GET /v0/snapshots/{id}",
    (call) => ({ json: snapshotOf(call).record }),
  ],
  ["snapshot-delete", "DELETE /v0/snapshots/{id}", dropSnapshot],
  [
    "snapshot-fork",
    "POST /v0/snapshots/{id}/fork",
    (call) => fork(call, snapshotOf(call).source),
  ],
  ...storage("volumes"),
  ...storage("drives"),
  ["preview-create", `POST ${PREVIEWS}`, makePreview],
  [
    "preview-list",
    `GET ${PREVIEWS}`,
    (call) => ({ json: records(sandboxOf(call).previews) }),
  ],
  [
    "preview-get",
    `GET ${PREVIEWS}/{preview}`,
    (call) => ({ json: previewOf(call).record }),
  ],
  ["preview-delete", `DELETE ${PREVIEWS}/{preview}`, dropPreview],
  ["preview-token", `POST ${PREVIEWS}/{preview}/tokens`, makeToken],
];
