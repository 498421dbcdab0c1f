// Run by tests/mount/tanstack.sh, which gives it a mount.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { after, before, test } from "node:test";
import {
  defineSandbox,
  defineWorkspace,
  InMemorySandboxStore,
} from "@tanstack/ai-sandbox";
import { sbxfsSandbox, type SbxfsHandle } from "../src/index.js";

const mount = process.env.SBXFS_MOUNT ?? "";
const provider = sbxfsSandbox();
let box: SbxfsHandle;

before(async () => {
  box = await provider.create({ id: "shared", env: { FROM_CREATE: "1" } });
});
after(() => box.destroy());

async function output(command: string, handle = box) {
  const result = await handle.process.exec(command);
  assert.equal(result.exitCode, 0, result.stderr);
  return result.stdout;
}

async function next(chunks: AsyncIterable<string>) {
  return (await chunks[Symbol.asyncIterator]().next()).value;
}

test("exec keeps the streams apart, and a status is a result", async () => {
  assert.deepEqual(
    await box.process.exec("printf out; printf err >&2; exit 3"),
    { stdout: "out", stderr: "err", exitCode: 3 },
  );
  assert.equal((await box.process.exec("kill -9 $$")).exitCode, 137);
});

test("exec does not displace a job that was started through the files", async () => {
  const own = await provider.create({ id: "job" });
  execFileSync("sbxfs", ["ctl", "local/job/ctl/run", "exit 3"]);
  await output("true", own);
  assert.equal(readFileSync(`${mount}/local/job/wait`, "utf8"), "3\n");
  await own.destroy();
});

test("a character that arrives in two parts stays whole", async () => {
  const child = await box.process.spawn(
    "printf 'a\\342\\202'; read x; printf '\\254'",
  );
  assert.equal(await next(child.stdout), "a");
  await child.stdin.write("\n");
  assert.equal(await next(child.stdout), "€");
  assert.equal(await output("yes € | head -n 300000"), "€\n".repeat(300000));
});

test("variables and the directory arrive as given", async () => {
  await box.env.set({ SET: "2" });
  await box.fs.mkdir("/workspace/a 'b'");
  for (const ODD of [` it's "$(x)" # \\ `, "two\nlines\r\n", ""]) {
    const result = await box.process.exec(
      'printf %s "$FROM_CREATE$SET|$ODD|$PWD"',
      { env: { ODD }, cwd: "/workspace/a 'b'" },
    );
    assert.equal(result.stdout, `12|${ODD}|${box.workspaceRoot}/a 'b'`);
  }
});

test("a run that cannot start rejects with the reason", async () => {
  await assert.rejects(box.process.exec("true", { cwd: "nowhere" }), /nowhere/);
});

test("input keeps its order, and ends", async () => {
  const child = await box.process.spawn("cat");
  assert.ok(child.pid > 0);
  const lines = Array.from({ length: 50 }, (_, i) => `${i}\n`);
  await Promise.all([...lines.map(child.stdin.write), child.stdin.end()]);
  let text = "";
  for await (const chunk of child.stdout) text += chunk;
  assert.equal(text, lines.join(""));
  assert.equal(await child.wait(), 0);
});

test("kill and abort reach a detached grandchild", async () => {
  for (const aborts of [false, true]) {
    const stop = new AbortController();
    const child = await box.process.spawn("setsid sleep 999 & echo $!; wait", {
      signal: stop.signal,
    });
    const pid = await next(child.stdout);
    if (aborts) stop.abort();
    else await child.kill();
    assert.equal(await child.wait(), 143);
    if (aborts) await child.kill();
    assert.equal((await box.process.exec(`kill -0 ${pid}`)).exitCode, 1);
  }
});

test("a named signal is delivered as it is", async () => {
  const child = await box.process.spawn(
    "trap 'exit 7' USR1; echo up; while :; do sleep 1 & wait; done",
  );
  await next(child.stdout);
  await child.kill("SIGUSR1");
  assert.equal(await child.wait(), 7);
});

test("more blocked runs than Node has threads hold nothing up", async () => {
  const children = await Promise.all(
    Array.from({ length: 6 }, () => box.process.spawn("sleep 999")),
  );
  const blocked = children.flatMap((child) => [
    next(child.stdout),
    child.stdin.write("x".repeat(1 << 20)).catch(() => {}),
  ]);
  assert.equal(await output("echo free"), "free\n");
  await Promise.all(children.map((child) => child.kill("SIGKILL")));
  await Promise.all(blocked);
  assert.deepEqual(
    await Promise.all(children.map((child) => child.wait())),
    Array(6).fill(137),
  );
});

test("files are the ones that commands see", async () => {
  await box.fs.write("/workspace/d/e/f", new Uint8Array([0, 255]));
  assert.equal(
    await output("od -An -tx1 d/e/f; echo hi >d/g; ln -s g d/link"),
    " 00 ff\n",
  );
  await box.fs.rename("d/e/f", "d/f");
  assert.deepEqual([...(await box.fs.readBytes("d/f"))], [0, 255]);
  assert.equal(await box.fs.read("/workspace/d/link"), "hi\n");
  assert.equal((await box.fs.lstat("d/link"))?.type, "symlink");
  const listed = (await box.fs.list("/workspace/d")).map(
    ({ path, type }) => `${type} ${path}`,
  );
  assert.deepEqual(listed.sort(), [
    "dir /workspace/d/e",
    "file /workspace/d/f",
    "file /workspace/d/g",
    "file /workspace/d/link",
  ]);
  await box.fs.remove("d");
  assert.equal(await box.fs.exists("d"), false);
  assert.equal(await box.fs.lstat("d"), undefined);
});

test("no path leads out of the sandbox", async () => {
  await box.fs.write("/workspace/../tmp/outside", "inside");
  assert.equal(await output("cat /tmp/outside"), "inside");
  assert.equal(await box.fs.exists("../ctl/destroy"), false);
});

test("git works in the workspace", async () => {
  await output(
    "git init -q -b trunk repo && cd repo && git config user.name t && git config user.email t@example.org",
  );
  await box.fs.write("repo/file", "text");
  await box.git.add(["file"], "/workspace/repo");
  await box.git.commit("first", "/workspace/repo");
  assert.equal(await box.git.branch("/workspace/repo"), "trunk");
  assert.equal(await output("git -C repo log --format=%s"), "first\n");
});

test("a port is reached, through one forward", async () => {
  await box.fs.write("page", "served");
  const server = await box.process.spawn(
    "python3 -u -m http.server -b 127.0.0.1 8123",
  );
  await next(server.stdout);
  const { url } = await box.ports.connect(8123);
  assert.equal(await (await fetch(`${url}/page`)).text(), "served");
  assert.equal((await box.ports.connect(8123)).url, url);
  await server.kill();
});

test("resume revives a stopped sandbox, and gives null only for one that is gone", async () => {
  const id = "not a name/at all";
  const made = await provider.create({ id });
  await made.fs.write("kept", "yes");
  writeFileSync(`${made.dir}/ctl/stop`, "stop\n");
  const resumed = await provider.resume({ id: made.id });
  assert.ok(resumed);
  assert.equal(await output("cat kept", resumed), "yes");
  await provider.destroy({ id });
  await provider.destroy({ id });
  assert.equal(await provider.resume({ id }), null);
  await assert.rejects(made.fs.write("late", "x"));
  assert.equal(existsSync(made.dir), false);
  await assert.rejects(
    sbxfsSandbox({ mount: `${mount}-absent` }).resume({ id }),
    /not mounted/,
  );
});

test("a wrong option rejects with the daemon's sentence", async () => {
  await assert.rejects(sbxfsSandbox({ options: { memroy: "1G" } }).create({}), {
    code: "EINVAL",
    message: /memory/,
  });
});

test("defineSandbox sets up once, reuses and destroys", async () => {
  const sandbox = defineSandbox({
    id: "defined",
    provider,
    workspace: defineWorkspace({
      source: { type: "none" },
      setup: ["echo set-up >>log"],
    }),
    lifecycle: { reuse: "thread" },
  });
  const context = {
    threadId: "thread",
    runId: "run",
    store: new InMemorySandboxStore(),
  };
  const { id } = await sandbox.ensure(context);
  assert.equal((await sandbox.ensure(context)).id, id);
  assert.equal(
    readFileSync(`${mount}/local/${id}/workspace/log`, "utf8"),
    "set-up\n",
  );
  await sandbox.destroy(context);
  assert.equal(existsSync(`${mount}/local/${id}`), false);
});

test("a spawned command is followed across a crash of the daemon", async () => {
  const child = await box.process.spawn(
    "echo before; until [ -e go ]; do sleep 0.05; done; echo after; exit 5",
  );
  assert.equal(await next(child.stdout), "before\n");
  process.kill(
    JSON.parse(readFileSync(`${mount}/stats`, "utf8")).pid,
    "SIGKILL",
  );
  execFileSync("sh", ["-c", process.env.REMOUNT ?? "false"]);
  await box.fs.write("go", "");
  assert.equal(await next(child.stdout), "after\n");
  assert.equal(await child.wait(), 5);
});
