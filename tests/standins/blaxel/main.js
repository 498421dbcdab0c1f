// A stand-in for Blaxel: its control plane under /v0, and its gateway to the server in each sandbox.
// Every lane is a workspace "acme" of its own, and $STANDIN/LANE/NAME is a sandbox's disk.
//
// As documented of the real one, it always: says DEPLOYED before a sandbox has booted, and answers
// a retryable 404 until then; keeps a deleted one as DELETING for a while; masks variables; ignores
// an upload's mode and makes no parents for it; serves only declared ports; and freezes a sandbox
// that nothing holds awake. A test adds more with words in $STANDIN/habits; see `has` in each file.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { Refusal, serve } from "../lib/server.js";
import { Spec } from "../lib/spec.js";
import { home, setting } from "../lib/util.js";
import { admit, routes as logins } from "./access.js";
import { routes as inside } from "./inside.js";
import { routes as resources } from "./resources.js";
import { routes as sandboxes } from "./sandboxes.js";
import { has, workspaces } from "./workspace.js";

/** @typedef {import("../lib/server.js").Call} Call */

// The server's source takes a form too, which its description leaves out.
const spec = Spec.load("blaxel-sandbox-api.yaml", ({ paths }) => {
  paths["/filesystem/{path}"].put.requestBody.content["multipart/form-data"] =
    {};
});

/** The control plane has no published description, but the SDK has types. @type {Record<string, string>} */
const bodyTypes = {
  create: "CreateSandboxData",
  fork: "ForkSandboxData",
  "snapshot-create": "CreateSnapshotData",
  "snapshot-fork": "ForkSnapshotData",
  "volumes-create": "CreateVolumeData",
  "drives-create": "CreateDriveData",
  "preview-create": "CreateSandboxPreviewData",
  "preview-token": "CreateSandboxPreviewTokenData",
};

/** Leaves the control plane's bodies in bodies.ts, for tsc. @param {Call} call @param {string} route */
function validate(call, route) {
  if (route === "unknown") return ["there is no such route"];
  // As the SDK's own updates do, one sends back the whole record, with its read-only fields.
  const body = route === "update" ? "Sandbox" : `${bodyTypes[route]}["body"]`;
  if (setting("validates") && (route in bodyTypes || route === "update"))
    appendFileSync(
      join(home, "bodies.ts"),
      `(${call.body}) satisfies import("@blaxel/core").${body};\n`,
    );
  const path = /^\/run\/[^/]+(\/.*)/.exec(call.path)?.[1];
  return path && route !== "port" ? (spec?.check(call, path) ?? []) : [];
}

/** Each of its parts has another shape of error. @param {Refusal} refusal @param {Call} call */
function refuse({ status, message, code }, call) {
  const retryable = code === "WORKLOAD_UNAVAILABLE";
  const json = call.path.startsWith("/v0/")
    ? typeof code === "string"
      ? { code, message, status_code: status }
      : { error: "REFUSED", code: status, message }
    : {
        error: code
          ? { code, message, status, retryable, origin: "platform" }
          : message,
      };
  // With this header a 500 would mean that it is still at work.
  if (status === 500) return { status, json };
  const wait = has("long-limits") && status === 429 ? "3600" : "0";
  return { status, json, headers: { "Retry-After": wait } };
}

serve({
  routes: [...logins, ...sandboxes, ...resources, ...inside],
  refuse,
  validate,
  admit(call, route) {
    if (route !== "token" && route !== "visit") admit(call);
    for (const feature of ["snapshot", "fork"])
      if (route.includes(feature) && has(`no-${feature}`))
        throw new Refusal(403, "this feature is in private preview");
  },
  close: () =>
    Promise.all(
      [...workspaces.values()].flatMap(({ sandboxes }) =>
        [...sandboxes.values()].map((sandbox) => sandbox.remove()),
      ),
    ),
});
