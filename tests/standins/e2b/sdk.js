// The official SDK, against the stand-in that E2B_API_URL and E2B_SANDBOX_URL name.
// usage: sdk.js life | create | run ID COMMAND | time ID COUNT
import assert from "node:assert/strict";
import { Sandbox } from "e2b";

for (const url of [process.env.E2B_API_URL, process.env.E2B_SANDBOX_URL])
  assert.equal(new URL(url).hostname, "127.0.0.1");

const verbs = {
  async life() {
    const sandbox = await Sandbox.create({ metadata: { by: "sdk" } });
    const cat = await sandbox.commands.run("cat; echo oops >&2; exit 7", {
      background: true,
      stdin: true,
    });
    await sandbox.commands.sendStdin(cat.pid, "hello\n");
    await sandbox.commands.closeStdin(cat.pid);
    const { exitCode, stdout, stderr } = await cat
      .wait()
      .catch((error) => error);
    assert.deepEqual([exitCode, stdout, stderr], [7, "hello\n", "oops\n"]);

    const { snapshotId } = await sandbox.createSnapshot({ name: "by-sdk" });
    assert(await Sandbox.deleteSnapshot(snapshotId));
    await sandbox.pause();
    const [listed] = await Sandbox.list({
      query: { metadata: { by: "sdk" } },
    }).nextItems();
    assert.equal(listed.state, "paused");
    await (await Sandbox.connect(sandbox.sandboxId)).setTimeout(60000);
    assert(await sandbox.kill());
    return "done";
  },

  create: async () => (await Sandbox.create()).sandboxId,

  run: async (id, command) =>
    (await (await Sandbox.connect(id)).commands.run(command)).stdout.trim(),

  // The median, in microseconds, of a run of `true`.
  async time(id, count) {
    const sandbox = await Sandbox.connect(id);
    const times = [];
    while (times.length < count) {
      const began = performance.now();
      await sandbox.commands.run("true");
      times.push(Math.round((performance.now() - began) * 1000));
    }
    return String(times.sort((a, b) => a - b)[times.length >> 1]);
  },
};

const [verb, ...operands] = process.argv.slice(2);
console.log(await verbs[verb](...operands));
