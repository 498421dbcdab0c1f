// usage: sdk.js URL KEY. The official SDK makes a sandbox, runs commands, stops it and deletes it.
import assert from "node:assert/strict";
import { Daytona } from "@daytona/sdk";

const [apiUrl, apiKey] = process.argv.slice(2);
assert.equal(new URL(apiUrl).hostname, "127.0.0.1");

// Without polling, the SDK would open an event channel too.
const daytona = new Daytona({
  apiUrl,
  apiKey,
  otelEnabled: false,
  useDeprecatedPolling: true,
});
const sandbox = await daytona.create({
  name: "by-sdk",
  image: "debian:12",
  resources: { cpu: 2 },
});
assert.equal(sandbox.cpu, 2);
const ran = await sandbox.process.executeCommand("echo kept >note; exit 7");
assert.equal(ran.exitCode, 7);
await sandbox.stop();
await sandbox.start();
assert.equal(
  (await sandbox.process.executeCommand("cat note")).result,
  "kept\n",
);
await sandbox.delete();
console.log("done");
