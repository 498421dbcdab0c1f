// usage: sdk.js URL TOKEN. The official SDK makes a sandbox, runs commands, stops it and deletes it.
import assert from "node:assert/strict";
import { Sandbox } from "@vercel/sandbox";

const [url, token] = process.argv.slice(2);
assert.equal(new URL(url).hostname, "127.0.0.1");

// The SDK has no setting for its URL.
function toStandIn(address, options) {
  const [, path] = String(address).split("https://vercel.com/api");
  assert(path);
  return fetch(url + path, { ...options, dispatcher: undefined });
}

const account = {
  token,
  teamId: "team_acme",
  projectId: "prj_main",
  fetch: toStandIn,
};
const sandbox = await Sandbox.create({
  ...account,
  name: "by-sdk",
  resources: { vcpus: 1 },
});
assert.equal(
  (await sandbox.runCommand("sh", ["-c", "touch kept; exit 7"])).exitCode,
  7,
);
await sandbox.extendTimeout(1000);
await sandbox.stop();
while (
  (await Sandbox.get({ ...account, name: "by-sdk", resume: false })).status !==
  "stopped"
);
assert.equal((await sandbox.runCommand("test", ["-e", "kept"])).exitCode, 0);

const { sandboxes } = await Sandbox.list(account);
assert.deepEqual(
  sandboxes.map(({ name, vcpus }) => [name, vcpus]),
  [["by-sdk", 1]],
);
await sandbox.delete();
console.log("done");
