// An exec and its WebSocket. Output is decoded as UTF-8, read at most 1 KiB at a time, and dropped
// once 256 pieces wait; each such piece adds a line to $STANDIN/overflows.
//
// $STANDIN/mishaps has lines "KIND PIECES". In turn, each strikes after so many more pieces, and
// is then taken off the file.
import { randomUUID } from "node:crypto";
import { appendFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { StringDecoder } from "node:string_decoder";
import { Refusal } from "../lib/server.js";
import { home, setting } from "../lib/util.js";

const QUEUE = 256;
const BACKLOG_BYTES = 256 * 1024;
const SPARED = 12; // pieces of each exec, which are a shell's and not yet the helper's
const SIGNALS = [1, 2, 3, 6, 10, 12, 15, 28];

/** What is sent in place of a piece. @type {Record<string, (text: string, exec: Execution) => string[]>} */
const mishaps = {
  drop: () => [],
  halve: (text) => [text.slice(text.length >> 1)],
  change: (text) => [
    text.slice(0, 8) + (text[8] === "A" ? "B" : "A") + text.slice(9),
  ],
  garble: (text) => [`\ufffd${text.slice(1)}`],
  repeat: (text) => [text, text],
  notice: (text) => ["[boxlite] stdout output dropped 4096 bytes\r\n", text],
  shred: (text) => [...text],
  blackout: (_, exec) => ((exec.deafUntil = Date.now() + 80), []),
  cut: (_, exec) => (exec.socket?.terminate(), []),
  kill: (_, exec) => (exec.signal(9), []),
};
let calm = 0;

/** The worst that a reader can do: it is woken for each line. @param {string} text */
const piecesOf = (text) => text.match(/[^\n]{0,1023}[^]/g) ?? [];

export class Execution {
  id = randomUUID();
  /** @type {import("ws").WebSocket | undefined} */
  socket;
  /** @type {number | undefined} */
  exitCode;
  deafUntil = 0;
  #count = 0;
  #isPumping = false;
  /** @type {Buffer[]} */
  #queue = [];
  /** @type {Buffer[]} */
  #backlog = [];
  #backlogBytes = 0;

  /**
   * @param {import("../lib/jail.js").Jail} jail @param {string[]} argv
   * @param {{ env?: Record<string, string>, cwd?: string }} options @param {string} boxKey
   */
  constructor(jail, argv, options, boxKey) {
    this.jail = jail;
    this.boxKey = boxKey;
    this.child = jail.spawn(argv, options);
    for (const [at, output] of [
      this.child.stdout,
      this.child.stderr,
    ].entries()) {
      const decoder = new StringDecoder();
      output.on("data", (bytes) => this.#hear(at + 1, decoder.write(bytes)));
    }
    this.child.on("close", (code, signal) => {
      this.exitCode = signal ? -constants.signals[signal] : (code ?? 0);
      this.#pumpSoon();
    });
  }

  toJSON() {
    const status = this.exitCode === undefined ? "running" : "completed";
    return { execution_id: this.id, status, exit_code: this.exitCode };
  }

  /** @param {number} signal */
  signal(signal) {
    this.jail.signal(this.child, signal);
  }

  /** @param {number} channel @param {string} text */
  #hear(channel, text) {
    const due = setting("mishaps").split("\n");
    for (const piece of piecesOf(text)) {
      const [kind, after] = due[0]?.split(" ") ?? [];
      let sent = Date.now() < this.deafUntil ? [] : [piece];
      if (++this.#count > SPARED && kind && calm++ >= Number(after)) {
        [calm, this.#count] = [0, kind === "shred" ? SPARED : -Infinity];
        due.shift();
        writeFileSync(`${home}/mishaps`, due.join("\n"));
        sent = mishaps[kind](piece, this);
      }
      for (const each of sent)
        this.#publish(
          Buffer.from(String.fromCharCode(channel) + each),
          sent.length > 2,
        );
    }
    this.#pumpSoon();
  }

  /** @param {Buffer} message @param {boolean} isExempt from the queue's limit */
  #publish(message, isExempt) {
    this.#backlog.push(message);
    this.#backlogBytes += message.length;
    while (this.#backlogBytes > BACKLOG_BYTES)
      this.#backlogBytes -= this.#backlog.shift()?.length ?? 0;
    if (!this.socket) return;
    this.#queue.push(message);
    if (isExempt) this.#send(Infinity);
    if (this.#queue.length <= QUEUE) return;
    this.#queue.shift();
    appendFileSync(`${home}/overflows`, `${this.id}\n`);
  }

  /** @param {number} count */
  #send(count) {
    for (const message of this.#queue.splice(0, count))
      this.socket?.send(message);
  }

  #pumpSoon() {
    if (this.#isPumping || !this.socket) return;
    this.#isPumping = true;
    if (this.socket.bufferedAmount) setTimeout(() => this.#pump(0), 1);
    else if (setting("habits").includes("slow-reader"))
      setTimeout(() => this.#pump(32), 2);
    else setImmediate(() => this.#pump(QUEUE));
  }

  /** @param {number} count */
  #pump(count) {
    this.#isPumping = false;
    this.#send(count);
    if (this.#queue.length) return this.#pumpSoon();
    if (this.exitCode === undefined) return;
    this.#tell({ type: "exit", exit_code: this.exitCode });
    this.socket?.close(1000);
  }

  /** @param {object} notice */
  #tell(notice) {
    this.socket?.send(JSON.stringify(notice));
  }

  /** @param {Buffer} message @param {boolean} isBinary */
  #take(message, isBinary) {
    const { stdin } = this.child;
    const order = isBinary ? undefined : JSON.parse(message.toString());
    if (order?.type === "stdin_eof") stdin.end();
    else if (order?.type === "signal" && SIGNALS.includes(order.sig))
      this.signal(order.sig);
    else if (order)
      this.#tell({ type: "error", message: "unknown control type" });
    else if (!stdin.writable)
      this.#tell({ type: "error", message: "stdin write failed" });
    else if (!stdin.write(message)) this.socket?.pause();
  }

  /** A socket that is dropped leaves standard input open. @returns {import("../lib/server.js").Reply} */
  attach() {
    if (this.socket)
      throw new Refusal(409, "the execution already has an attached client");
    return {
      websocket: (socket) => {
        const pings = setInterval(() => socket.ping(), 15000);
        for (const event of ["drain", "close"])
          this.child.stdin.on(event, () => socket.resume());
        socket.on("message", (message, isBinary) =>
          this.#take(/** @type {Buffer} */ (message), isBinary),
        );
        socket.on("error", () => socket.terminate());
        socket.on("close", () => {
          clearInterval(pings);
          [this.socket, this.#queue] = [undefined, []];
        });
        this.socket = socket;
        for (const message of this.#backlog) socket.send(message);
        this.#pumpSoon();
      },
    };
  }
}
