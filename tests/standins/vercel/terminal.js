// The interactive WebSocket: a real terminal, which echoes and edits until it is made raw. It is hung
// up when the socket closes. A client that lags by 8 MiB is dropped, and so is
// any once it has been sent $STANDIN/cut-after.
import { setting } from "../lib/util.js";

/** @param {import("./sandbox.js").Sandbox} sandbox @param {import("ws").WebSocket} socket @param {any} start */
function run(sandbox, socket, { command, args, env }) {
  const variables = Object.fromEntries(
    env.map((/** @type {string} */ pair) => pair.split("=")),
  );
  const line = `exec ${[command, ...args].join(" ")}`;
  const script = [
    "script",
    "--quiet",
    "--return",
    "--echo=always",
    "--command",
    line,
    "/dev/null",
  ];
  const child = sandbox.spawn(script, { SHELL: "/bin/sh", ...variables });
  const { jail } = sandbox;
  let left = Number(setting("cut-after") || Infinity);
  child.stdout.on("data", (/** @type {Buffer} */ bytes) => {
    left -= bytes.length;
    if (left < 0 || socket.bufferedAmount > 8 << 20) socket.terminate();
    else socket.send(bytes);
  });
  child.on("close", (code) => {
    socket.send(JSON.stringify({ type: "exit", code }));
    socket.close();
  });
  socket.on(
    "message",
    (bytes, isBinary) => isBinary && child.stdin.write(bytes),
  );
  socket.on("close", () => jail?.signal(child, "SIGKILL"));
}

/** @param {import("./sandbox.js").Sandbox} sandbox */
export const terminal =
  (sandbox) => (/** @type {import("ws").WebSocket} */ socket) => {
    socket.on("error", () => {});
    socket.once("message", (text, isBinary) => {
      const start = isBinary ? undefined : JSON.parse(String(text));
      if (start?.type === "start") run(sandbox, socket, start);
      else socket.close(1008, "the first message must be a start");
    });
  };
