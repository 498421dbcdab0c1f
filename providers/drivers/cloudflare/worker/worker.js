// The API that sbxfs's `cloudflare` driver calls. Each request needs "Authorization: Bearer SECRET".
//
//   GET    /v1/sandboxes?after=NAME    a page of records
//   POST   /v1/sandboxes/NAME          makes one, anew or as a copy
//   GET    /v1/sandboxes/NAME          its record
//   DELETE /v1/sandboxes/NAME
//   POST   /v1/sandboxes/NAME/stop     saves its disk, and ends its container
//   POST   /v1/sandboxes/NAME/start
//   GET    /v1/sandboxes/NAME/shell    a WebSocket to the input and output of /bin/sh
//
// With ?id=ID, a later sandbox of the same name is not found.
import { DurableObject } from "cloudflare:workers";
import { Refusal, answerWith } from "./refusal.js";

export { Sandbox } from "./sandbox.js";

/**
 * @typedef {object} Env
 * @property {string} [SBXFS_SECRET]
 * @property {DurableObjectNamespace<import("./sandbox.js").Sandbox>} SANDBOX
 * @property {DurableObjectNamespace<Index>} INDEX
 */

const PAGE = 25;

/** The names of all sandboxes, since Durable Objects cannot be listed. */
export class Index extends DurableObject {
  /** @param {string} name */
  async add(name) {
    await this.ctx.storage.put(name, true);
  }

  /** @param {string} name */
  async remove(name) {
    await this.ctx.storage.delete(name);
  }

  /** @param {string | undefined} startAfter */
  async page(startAfter) {
    return [
      ...(await this.ctx.storage.list({ startAfter, limit: PAGE })).keys(),
    ];
  }
}

/** @param {string} text */
const digest = (text) =>
  crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));

/** @param {Request} request @param {Env} env */
async function checkSecret(request, env) {
  const secret = env.SBXFS_SECRET?.trim();
  if (!secret)
    throw new Refusal(
      403,
      "no_secret",
      "the Worker has no secret: run 'wrangler secret put SBXFS_SECRET'",
    );
  const given = await digest(request.headers.get("Authorization") ?? "");
  if (!crypto.subtle.timingSafeEqual(given, await digest(`Bearer ${secret}`)))
    throw new Refusal(401, "wrong_secret", "that is not the Worker's secret");
}

/** @param {URL} url @param {Env} env */
async function list(url, env) {
  const names = await env.INDEX.getByName("index").page(
    url.searchParams.get("after") || undefined,
  );
  const records = await Promise.all(
    names.map((name) => env.SANDBOX.getByName(name).describe()),
  );
  return Response.json({
    sandboxes: records.filter(Boolean),
    next: names.length === PAGE ? names.at(-1) : null,
  });
}

/** @param {Request} request @param {Env} env */
async function route(request, env) {
  await checkSecret(request, env);
  const url = new URL(request.url);
  if (request.method === "GET" && url.pathname === "/v1/sandboxes")
    return list(url, env);
  const name = /^\/v1\/sandboxes\/([\w.-]{1,63})(\/[a-z]+)?$/.exec(
    url.pathname,
  )?.[1];
  if (!name) throw new Refusal(404, "no_route", "the Worker has no such route");
  return env.SANDBOX.getByName(name).fetch(request);
}

/** @type {ExportedHandler<Env>} */
export default {
  fetch: (request, env) => route(request, env).catch(answerWith),
};
