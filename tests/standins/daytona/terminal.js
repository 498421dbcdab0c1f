// A toolbox terminal: an interactive login shell, which outlives its socket. Output with no client
// is dropped, and so is a client that is 256 reads behind, or has been sent $STANDIN/cut-after.
import { readFileSync } from "node:fs";
import { setting } from "../lib/util.js";

const READS_BEHIND_MAX = 256;
const SHELL = "script --quiet --return --echo=always /dev/null --command".split(
  " ",
);

/** @param {number | undefined} pid @returns {number[]} */
function descendants(pid) {
  try {
    const list = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8");
    const children = list.split(" ").filter(Boolean).map(Number);
    return children.flatMap((child) => [...descendants(child), child]);
  } catch {
    return [];
  }
}

export class Terminal {
  /** @type {import("node:child_process").ChildProcessWithoutNullStreams | undefined} */
  shell;

  /** @param {import("./sandbox.js").Sandbox} sandbox @param {any} request */
  constructor(sandbox, { id, envs }) {
    this.sandbox = sandbox;
    this.id = id;
    this.envs = envs;
    sandbox.terminals.set(id, this);
  }

  #start() {
    const env = { SHELL: "/bin/sh", TERM: "xterm-256color", ...this.envs };
    const shell = this.sandbox.spawn([...SHELL, "exec bash -i -l"], env);
    shell.stdout.resume();
    shell.stderr.resume();
    shell.on("close", () => this.sandbox.terminals.delete(this.id));
    return shell;
  }

  /** @param {import("ws").WebSocket} socket */
  attach(socket) {
    const { sandbox } = this;
    const shell = (this.shell ??= this.#start());
    let left = Number(setting("cut-after") || Infinity);
    let behind = 0;
    const forward = (/** @type {Buffer} */ bytes) => {
      left -= bytes.length;
      if (left < 0) socket.terminate();
      else if (++behind > READS_BEHIND_MAX) socket.close(1008, "slow consumer");
      else socket.send(bytes, () => behind--);
    };
    shell.stdout.on("data", forward);
    shell.on("close", (exitCode) =>
      socket.close(exitCode ? 1011 : 1000, JSON.stringify({ exitCode })),
    );
    socket.on("message", (bytes) => shell.stdin.write(bytes));
    socket.on("error", () => {});
    socket.on("close", () => {
      shell.stdout.off("data", forward);
      sandbox.connections--;
      sandbox.noteActivity();
    });
    sandbox.connections++;
    sandbox.noteActivity();
    socket.send(JSON.stringify({ type: "control", status: "connected" }));
  }

  /** With all of its descendants, whatever their sessions. */
  kill() {
    for (const pid of descendants(this.shell?.pid)) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // It has ended by itself.
      }
    }
  }
}
