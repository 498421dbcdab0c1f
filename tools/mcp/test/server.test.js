// Started by tests/mount/mcp.sh, which gives each group of cases a mount.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

const mount = process.env.SBXFS_MOUNT;
const sandboxes = () => fs.readdirSync(`${mount}/local`);
const read = (path) => fs.readFileSync(path, "utf8");
const sbxfs = (...args) => execFileSync("sbxfs", args, { encoding: "utf8" });

async function until(condition) {
  for (
    const end = Date.now() + 30000;
    !(await condition());
    await setTimeout(20)
  )
    assert.ok(Date.now() < end, `gave up waiting for ${condition}`);
}

async function connect(t, args = [], version = "2026-07-28") {
  const client = new Client(
    { name: "test", version: "1" },
    version < "2026"
      ? { supportedProtocolVersions: [version] }
      : { versionNegotiation: { mode: { pin: version } } },
  );
  const transport = new StdioClientTransport({
    command: "sbxfs",
    args: ["mcp", ...args],
    env: process.env,
  });
  const faults = [];
  client.onerror = (error) => faults.push(error);
  await client.connect(transport);
  t.after(async () => {
    await client.close();
    assert.deepEqual(faults, []);
  });
  const expecting = (isError) => async (name, args, options) => {
    const result = await client.callTool({ name, arguments: args }, options);
    assert.equal(result.isError, isError, result.content[0].text);
    return result.content[0].text;
  };
  const call = expecting(false);
  const run = (command, more) => call("run", { command, ...more });
  return { client, transport, call, run, refused: expecting(true) };
}

const idIn = (text) => text.match(/run=([\w-]+)/)[1];
const box = `${mount}/local/box`;
const isRunning = (id) => read(`${box}/runs/${id}/status`) === "running\n";
const liveRuns = () =>
  fs
    .readdirSync(`${box}/runs`)
    .filter((id) => id.startsWith("mcp-") && isRunning(id));

const groups = {
  protocol() {
    for (const version of ["2026-07-28", "2025-11-25", "2025-06-18"])
      test(`revision ${version}`, async (t) => {
        const { client, run, refused } = await connect(
          t,
          ["local/box"],
          version,
        );
        assert.equal(client.getNegotiatedProtocolVersion(), version);
        const { tools } = await client.listTools();
        assert.equal(
          tools.map((tool) => tool.name).join(" "),
          "run read_output kill read_file write_file edit_file diff checkpoint restore",
        );
        assert.equal(
          await run("echo a; echo b >&2; printf c"),
          "a\nb\nc\n[exit 0]",
        );
        await assert.rejects(client.callTool({ name: "create" }), {
          code: -32602,
        });
        assert.match(await refused("run", {}), /needs 'command'/);
        assert.match(
          await refused("run", { command: "true", volume: "/" }),
          /no argument 'volume'/,
        );
      });

    test("wrong messages are answered, and the server goes on", () => {
      const meta = (version, capabilities) => ({
        _meta: {
          "io.modelcontextprotocol/protocolVersion": version,
          "io.modelcontextprotocol/clientCapabilities": capabilities,
        },
      });
      const request = (id, method, params) =>
        JSON.stringify({ jsonrpc: "2.0", id, method, params });
      const echo = (text) => ({
        name: "run",
        arguments: { command: `echo ${text}` },
      });
      const lines = [
        "{",
        "[]",
        "",
        request(1, "tools/list"),
        request(2, "tools/list", meta("1999-01-01", {})),
        request(3, "tools/list", meta("2026-07-28")),
        request(4, "ping", meta("2026-07-28", {})),
        request(undefined, "notifications/unknown"),
        request(5, "tools/call", echo("\ud83d")),
        request("six", "initialize", { protocolVersion: "2024-11-05" }),
        request(7, "tools/call", echo("piped")),
      ];
      const input = lines.join("\r\n");
      const ended = spawnSync("sbxfs", ["mcp", "local/box"], {
        input,
        encoding: "utf8",
      });
      assert.equal(ended.status, 0, ended.stderr);
      const answers = ended.stdout.trim().split("\n").map(JSON.parse);
      assert.equal(
        answers
          .map(({ id, error }) => `${id ?? ""}:${error?.code ?? "ok"}`)
          .join(" "),
        ":-32700 :-32600 1:-32602 2:-32022 3:-32602 4:-32601 5:-32700 six:ok 7:ok",
      );
      assert.equal(answers[3].error.data.supported[0], "2026-07-28");
      assert.equal(answers[7].result.protocolVersion, "2025-11-25");
    });
  },

  runs() {
    test("the shell keeps its state, also past a timeout", async (t) => {
      const { run, refused } = await connect(t, ["local/box"]);
      await run("mkdir -p sub; cd sub; export A=1; B=2");
      assert.equal(await run("echo ${PWD##*/} $A $B"), "sub 1 2\n[exit 0]");
      assert.equal(
        await run('echo "<$A>"', { shell: "other" }),
        "<>\n[exit 0]",
      );
      assert.match(
        await refused("run", { command: "echo so far; sleep 600", timeout: 1 }),
        /^so far\n\[timed-out, exit 137/,
      );
      assert.equal(await run("echo ${PWD##*/} $A"), "sub 1\n[exit 0]");
      assert.equal(await refused("run", { command: "exit 3" }), "[exit 3]");
      assert.match(
        await run("printf 'a\\377\\0b'; cat"),
        /^a\ufffd\ufffdb\n\[bytes that/,
      );
    });

    test("commands sent together take turns, and none fails for another", async (t) => {
      const { run, refused } = await connect(t, ["local/box"]);
      const results = await Promise.all([
        refused("run", { command: "echo 1 >order; sleep 600", timeout: 1 }),
        refused("run", { command: "echo 2 >>order; exit 1" }),
        run("cat order"),
      ]);
      assert.equal(results[2], "1\n2\n[exit 0]");
    });

    test("a call reports progress, and a cancelled one is killed", async (t) => {
      const { call, run } = await connect(t, ["local/box"]);
      const stop = new AbortController();
      const options = { signal: stop.signal, onprogress: () => stop.abort() };
      await assert.rejects(call("run", { command: "sleep 600" }, options));
      assert.ok(stop.signal.aborted);
      assert.equal(await run("echo next"), "next\n[exit 0]");
      assert.deepEqual(liveRuns(), []);
    });

    test("servers go on until they are killed, or the client leaves", async (t) => {
      const { client, call, run } = await connect(t, ["local/box"]);
      const first = idIn(await run("sleep 600", { background: true }));
      await run("export WORD=up");
      const id = idIn(await run("echo $WORD; sleep 600", { background: true }));
      await until(async () =>
        (await call("read_output", { run: id })).startsWith("up\n"),
      );
      await call("kill", { run: id });
      assert.match(
        await call("read_output", { run: id, wait: 30 }),
        /\[killed, exit 143/,
      );
      assert.match(await run("sleep 600 &"), /left 1 running/);
      assert.deepEqual(liveRuns(), [first]);
      await client.close();
      await until(
        () =>
          !sbxfs("run", "local/box", "--", "ps", "ax").includes("sleep 600"),
      );
    });

    test("long output is cut, and the rest can be read", async (t) => {
      const { call, run } = await connect(t, ["local/box"]);
      const whole = "é€".repeat(20000);
      const cut = await run("yes é€ | head -n 20000 | tr -d '\\n'");
      assert.ok(Buffer.byteLength(cut) < 25000 && !cut.includes("\ufffd"));
      let [text] = cut.split("\n");
      for (let page = cut, next; (next = page.match(/offset=(\d+)/));) {
        page = await call("read_output", {
          run: idIn(cut),
          offset: Number(next[1]),
        });
        text += page.split("\n")[0];
      }
      assert.equal(text, whole);
    });
  },

  files() {
    test("writing, reading and editing", async (t) => {
      const { call, run, refused } = await connect(t, ["local/box"]);
      const path = "new/deep/a b.txt";
      await call("write_file", { path, content: "one\r\ntwo\r\ntwo\r\n" });
      assert.match(
        await refused("edit_file", { path, old_text: "two", new_text: "" }),
        /2 times/,
      );
      assert.match(
        await refused("edit_file", { path, old_text: "six", new_text: "" }),
        /is not in/,
      );
      await Promise.all([
        call("edit_file", { path, old_text: "one\n", new_text: "1\n" }),
        call("edit_file", {
          path,
          old_text: "two",
          new_text: "2",
          replace_all: true,
        }),
      ]);
      assert.equal(await call("read_file", { path }), "1\r\n2\r\n2\r\n");
      await call("write_file", {
        path: "/tmp/bytes",
        content: "/wBh",
        base64: true,
      });
      await call("edit_file", {
        path: "/tmp/bytes",
        old_text: "a",
        new_text: "b",
      });
      assert.equal(
        await call("read_file", { path: "/tmp/bytes", base64: true }),
        "/wBi",
      );
      await run("mkfifo fifo; seq 10000 >long");
      assert.match(
        await refused("read_file", { path: "fifo" }),
        /not a regular file/,
      );
      assert.match(await refused("read_file", { path: "new" }), /directory/);
      const offset = Number(
        (await call("read_file", { path: "long" })).match(/offset=(\d+)/)[1],
      );
      assert.match(
        await call("read_file", { path: "long", offset }),
        /^5022\n/,
      );
    });

    test("paths and links mean what they do inside", async (t) => {
      const { call, run, refused } = await connect(t, ["local/box"]);
      const host = `${process.cwd()}/host-file`;
      fs.writeFileSync(host, "the host's");
      await run(`echo inside >/tmp/real; ln -s /tmp/real abs; ln -s ../../tmp/real up
        ln -s $PWD/abs /tmp/back; ln -s ${host} host; ln -s ../status own; ln -s / top`);
      for (const path of [
        "abs",
        "up",
        "/tmp/back",
        "top/../tmp/real",
        "../../../tmp/real",
      ])
        assert.equal(await call("read_file", { path }), "inside\n", path);
      for (const path of [
        host,
        "host",
        "own",
        "../status",
        "/../status",
        "top/../info",
      ])
        assert.match(
          await refused("read_file", { path }),
          /No such file/,
          path,
        );
      await call("write_file", { path: "host", content: "the sandbox's" });
      assert.equal(await run("cat host"), "the sandbox's\n[exit 0]");
      await run("ln -s loop loop");
      assert.match(
        await refused("read_file", { path: "loop" }),
        /Too many levels/,
      );
      assert.equal(read(host), "the host's");
      assert.match(
        await refused("read_file", { path: "abs\0" }),
        /without NUL/,
      );
      assert.match(await refused("kill", { run: ".." }), /cannot name/);
      assert.match(await refused("diff", { from: "../info" }), /cannot name/);
      assert.match(
        await refused("run", { command: "true", shell: "a\nlogin" }),
        /only letters/,
      );
    });
  },

  own() {
    test("a scratch sandbox is made late, and destroyed even after a kill", async (t) => {
      for (const isKilled of [false, true]) {
        const { client, transport, call, run } = await connect(t, [
          "-o",
          "env.A=given",
        ]);
        await client.listTools();
        assert.deepEqual(sandboxes(), []);
        assert.equal(await run("echo $A | tee a"), "given\n[exit 0]");
        assert.match(await call("diff", {}), /^\+given$/m);
        if (isKilled) process.kill(transport.pid, "SIGKILL");
        await client.close();
        await until(() => sandboxes().length === 0);
      }
    });

    test("a wrong option is named", async (t) => {
      const { refused } = await connect(t, ["-o", "memroy=1G"]);
      assert.match(await refused("run", { command: "true" }), /memroy/);
    });

    test("a project with changes is kept, to be applied", async (t) => {
      fs.mkdirSync("app");
      fs.writeFileSync("app/a", "old\n");
      const { client, call, run, refused } = await connect(t, [
        "-o",
        "project=app",
      ]);
      assert.match(await call("diff", {}), /nothing has changed/);
      await call("edit_file", { path: "a", old_text: "old", new_text: "new" });
      await call("checkpoint", { name: "good" });
      await run("rm a; seq 10000 >'b c'");
      const offset = Number((await call("diff", {})).match(/offset=(\d+)/)[1]);
      assert.match(await call("diff", { offset }), /^\+4\d{3}\n/);
      await call("restore", { name: "good", paths: ["b c"] });
      assert.match(
        await call("diff", { from: "good", names_only: true }),
        /^D.a\n$/,
      );
      assert.match(await refused("restore", { name: "bad" }), /has base, good/);
      await call("restore", { name: "good" });
      await client.close();
      sbxfs("apply", `local/${sandboxes()[0]}`);
      assert.equal(read("app/a"), "new\n");
    });
  },
};

groups[process.argv[2]]();
