// Failures that a test asks for. $STANDIN/fault.LANE holds "ROUTE KIND [WORD...]"; see `fault` in
// lib.sh. Each one that strikes adds a line to fault.LANE.struck.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { home, setting } from "./util.js";

/** @typedef {import("./server.js").Reply} Reply */

const json = { "Content-Type": "application/json" };

/** The kinds that are not the provider's own error. @type {Record<string, Reply | undefined>} */
const accidents = {
  504: {
    status: 504,
    headers: { "Content-Type": "text/html" },
    body: "<html><body><h1>504 Gateway Time-out</h1></body></html>\r\n",
  },
  empty: { headers: json, body: "" },
  cut: { headers: json, body: '{"status": "runn' },
  silence: undefined,
};

/** @param {string} lane @param {string} route */
export function faultFor(lane, route) {
  const file = `fault.${lane}`;
  const [routes, kind, ...words] = setting(file).split(/\s+/);
  if (routes !== "all" && !routes.split(",").includes(route)) return undefined;
  if (words.includes("once") && setting(`${file}.struck`)) return undefined;
  appendFileSync(join(home, `${file}.struck`), `${route}\n`);
  return { kind, isAfter: words.includes("after") };
}

/**
 * Nothing stands for silence. An error quotes the caller's credentials, as careless servers do.
 * @param {string} kind
 * @param {import("./server.js").Call} call
 * @param {(status: number, message: string) => Reply} refuse
 */
export function faultyReply(kind, call, refuse) {
  if (kind in accidents) return accidents[kind];
  const credentials = Object.entries(call.request.headers)
    .filter(([name]) =>
      /authorization$|^x-api-key$|^x-access-token$/.test(name),
    )
    .map(([, value]) => ` for ${value}`);
  const reply = refuse(Number(kind), `injected ${kind}${credentials.join("")}`);
  // Spares a test the wait for every retry.
  if (kind === "429" && !setting(`fault.${call.lane}`).includes("once"))
    reply.headers = { ...reply.headers, "Retry-After": "3600" };
  return reply;
}
