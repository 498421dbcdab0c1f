// A stand-in's HTTP server: a table of routes on a loopback port. lib.sh starts it.
//
// A URL may begin with a lane, as /~NAME. Each lane has faults of its own, so that one server can
// meet every failure at once. In $STANDIN:
//   url          written once it listens
//   calls        "LANE ROUTE METHOD TARGET" for each request, as it arrives
//   invalid      what a Spec found wrong with a request
//   rtt-ms       if it is there at the start, the round trip of a network in front of the server
//   fault.LANE   see faults.js
import { appendFileSync, renameSync, writeFileSync } from "node:fs";
import { STATUS_CODES, createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { WebSocketServer } from "ws";
import { behindDelay, listen } from "./delay.js";
import { faultFor, faultyReply } from "./faults.js";
import { home, matchPath, setting } from "./util.js";

/**
 * @typedef {object} Call
 * @property {string} lane "main" where the URL names none
 * @property {string} base the server's URL as this client knows it, with its lane
 * @property {string} method
 * @property {string} path without the lane, and still escaped
 * @property {Record<string, string>} params the route's {name} and {rest*}, unescaped
 * @property {URLSearchParams} query
 * @property {import("node:http").IncomingMessage} request
 * @property {Buffer} body
 * @property {any} json the body, if it is JSON
 *
 * @typedef {object} Reply
 * @property {number} [status] 200
 * @property {Record<string, string>} [headers]
 * @property {unknown} [json]
 * @property {string | Buffer} [body]
 * @property {(response: import("node:http").ServerResponse) => void} [stream] writes the body
 * @property {(socket: import("ws").WebSocket) => void} [websocket] accepts an upgrade
 * @property {(socket: import("node:stream").Duplex) => void} [socket] takes an unanswered upgrade
 *
 * @typedef {[name: string, pattern: string, handle: (call: Call) => Reply | Promise<Reply>]} Route
 *   as ["stop", "POST /boxes/{id}/stop", stop], or with a query that must be there. The first that matches is taken
 *
 * @typedef {object} Service
 * @property {Route[]} routes
 * @property {(refusal: Refusal, call: Call) => Reply} refuse the provider's shape of an error
 * @property {(call: Call, route: string) => void} [admit] before each handler; it may throw
 * @property {(call: Call, route: string) => string[]} [validate] what is wrong with a request
 * @property {(port: number) => Promise<unknown>} [open] once it listens, before it says so
 * @property {() => Promise<unknown>} [close] ends what it started
 * @property {number} [maxMessage] of a WebSocket, in bytes
 */

/** What a handler throws to answer with an error. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message @param {string} [code] */
  constructor(status, message, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** @param {import("node:http").IncomingMessage} request @param {Buffer} body @returns {Call} */
function describe(request, body) {
  const [, prefix = "", path, query] =
    /^(\/~[^/?]+)?([^?]*)\??(.*)$/.exec(request.url ?? "") ?? [];
  let json;
  try {
    json = JSON.parse(body.toString());
  } catch {
    json = undefined;
  }
  return {
    lane: prefix.slice(2) || "main",
    base: `http://${request.headers.host}${prefix}`,
    method: request.method ?? "",
    path,
    params: {},
    query: new URLSearchParams(query),
    request,
    body,
    json,
  };
}

/** @param {Route[]} routes @param {Call} call @returns {Route} */
function findRoute(routes, call) {
  for (const route of routes) {
    const [method, template, query] = route[1].split(/[ ?]/);
    const params = matchPath(template, call.path);
    const hasQuery = [...new URLSearchParams(query)].every(
      ([name, value]) => call.query.get(name) === value,
    );
    if (params && hasQuery && [call.method, "*"].includes(method)) {
      call.params = params;
      return route;
    }
  }
  return ["unknown", "", () => ({ status: 404 })];
}

/** @param {Service} service @param {Call} call @returns {Promise<Reply | undefined>} */
async function answer(service, call) {
  const [name, , handle] = findRoute(service.routes, call);
  const target = `${call.path}${call.query.size ? "?" : ""}${call.query}`;
  const line = `${call.lane} ${name} ${call.method} ${target}`;
  appendFileSync(join(home, "calls"), `${line}\n`);
  for (const flaw of service.validate?.(call, name) ?? [])
    appendFileSync(join(home, "invalid"), `${line}: ${flaw}\n`);

  const act = async () => {
    try {
      service.admit?.(call, name);
      return await handle(call);
    } catch (error) {
      if (error instanceof Refusal) return service.refuse(error, call);
      throw error;
    }
  };
  const fault = faultFor(call.lane, name);
  if (!fault) return act();
  if (fault.isAfter) await act();
  return faultyReply(fault.kind, call, (status, message) =>
    service.refuse(new Refusal(status, message), call),
  );
}

/** @param {Reply} reply */
function flatten({ status = 200, headers, json, body = "" }) {
  if (json === undefined) return { status, headers, body };
  return {
    status,
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(json),
  };
}

/** @param {import("node:stream").Duplex} socket @param {Reply} reply */
function refuseUpgrade(socket, reply) {
  const { status, headers, body } = flatten(reply);
  const lines = Object.entries({
    ...headers,
    "Content-Length": Buffer.byteLength(body),
    Connection: "close",
  }).map(([name, value]) => `${name}: ${value}\r\n`);
  socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n`);
  socket.write(`${lines.join("")}\r\n`);
  socket.end(body);
}

/** Serves until SIGTERM. A handler's own bug ends the process. @param {Service} service */
export function serve(service) {
  const websockets = new WebSocketServer({
    noServer: true,
    maxPayload: service.maxMessage,
  });
  const server = createServer({ keepAliveTimeout: 0 });

  server.on("request", async (request, response) => {
    const sent = await buffer(request).catch(() => undefined);
    const reply = sent && (await answer(service, describe(request, sent)));
    if (!reply) return;
    const { status, headers, body } = flatten(reply);
    response.writeHead(status, headers);
    if (reply.stream) reply.stream(response);
    else response.end(body);
  });

  server.on("upgrade", async (request, socket, head) => {
    socket.on("error", () => socket.destroy());
    const reply = await answer(service, describe(request, Buffer.alloc(0)));
    if (!reply) socket.on("end", () => socket.destroy()).resume();
    else if (reply.websocket)
      websockets.handleUpgrade(request, socket, head, reply.websocket);
    else if (reply.socket) {
      if (head.length) socket.unshift(head);
      reply.socket(socket);
    } else refuseUpgrade(socket, reply);
  });

  process.once("SIGTERM", async () => {
    server.close();
    await service.close?.();
    process.exit(0);
  });
  listen(server).then(async (own) => {
    await service.open?.(own);
    const rtt = Number(setting("rtt-ms"));
    const port = rtt ? await behindDelay(own, rtt) : own;
    writeFileSync(join(home, "url.new"), `http://127.0.0.1:${port}\n`);
    renameSync(join(home, "url.new"), join(home, "url"));
  });
}
