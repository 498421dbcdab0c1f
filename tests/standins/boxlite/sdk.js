// usage: sdk.js URL KEY [PREFIX]. The official SDK makes a box, runs a command and deletes it.
import assert from "node:assert/strict";
import { ApiKeyCredential, JsBoxlite } from "@boxlite-ai/boxlite";

const [url, key, pathPrefix] = process.argv.slice(2);
assert.equal(new URL(url).hostname, "127.0.0.1");
const credential = new ApiKeyCredential(key);
const runtime = JsBoxlite.rest({ url, credential, pathPrefix });

async function drain(output) {
  let text = "";
  for (let piece; (piece = await output.next()) !== null;) text += piece;
  return text;
}

const box = await runtime.create({ image: "base", cpus: 2 }, "by-sdk");
const exec = await box.exec("sh", ["-c", "cat; printf '\\377' >&2; exit 7"]);
const [stdin, stdout, stderr] = [
  await exec.stdin(),
  await exec.stdout(),
  await exec.stderr(),
];
await stdin.write(Buffer.from("hello\n"));
await stdin.close();
assert.deepEqual(await Promise.all([drain(stdout), drain(stderr)]), [
  "hello\n",
  "\ufffd",
]);
assert.equal((await exec.wait()).exitCode, 7);

const [listed] = await runtime.listInfo();
assert.deepEqual([listed.name, listed.cpus], ["by-sdk", 2]);
await runtime.remove(box.id, true);
while ((await runtime.listInfo()).length);
console.log("done");
