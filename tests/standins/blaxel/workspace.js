import { Refusal } from "../lib/server.js";
import { setting } from "../lib/util.js";

/**
 * @typedef {import("../lib/server.js").Call} Call
 * @typedef {object} Workspace
 * @property {Map<string, import("./sandbox.js").Sandbox>} sandboxes
 * @property {Map<string, any>} snapshots by id
 * @property {Map<string, any>} volumes
 * @property {Map<string, any>} drives
 */

/** @type {Map<string, Workspace>} */
export const workspaces = new Map();

/** Whether the test has asked for that habit. @param {string} habit */
export const has = (habit) => setting("habits").split(/\s+/).includes(habit);

/** @param {Call} call */
export function workspaceOf({ lane }) {
  const workspace = workspaces.get(lane) ?? {
    sandboxes: new Map(),
    snapshots: new Map(),
    volumes: new Map(),
    drives: new Map(),
  };
  workspaces.set(lane, workspace);
  return workspace;
}

/** @template T @param {Map<string, T>} all @param {string} name @returns {T} */
export function find(all, name) {
  const found = all.get(name);
  if (!found) throw new Refusal(404, `${name} was not found`);
  return found;
}

/** @param {Call} call */
export const sandboxOf = (call) =>
  find(workspaceOf(call).sandboxes, call.params.name);

/** @param {unknown} name */
export function checkName(name) {
  if (typeof name !== "string" || !/^[a-z0-9-]{1,49}$/.test(name))
    throw new Refusal(400, "the name is not valid");
}

/** Pages are short, so that every listing has several. @param {Call} call @param {unknown[]} items */
export function page({ query, request }, items) {
  if (request.headers["blaxel-version"] !== "2026-04-28")
    return { json: items };
  const [start, bound] = JSON.parse(atob(query.get("cursor") ?? btoa("[0]")));
  if (start && bound !== query.get("q"))
    throw new Refusal(400, "the cursor is for another query");
  const end = start + Math.min(Number(query.get("limit") ?? 50), 3);
  const nextCursor = btoa(JSON.stringify([end, query.get("q")]));
  // Every field of a page is optional. Here the first has no items, and none says if there is more.
  if (has("sparse-pages")) {
    const isFirst = !query.has("cursor");
    const next = btoa(JSON.stringify([isFirst ? 0 : end, query.get("q")]));
    const data = isFirst ? undefined : items.slice(start, end);
    const isLast = !isFirst && end >= items.length;
    return { json: { data, meta: isLast ? {} : { nextCursor: next } } };
  }
  return {
    json: {
      data: items.slice(start, end),
      meta: { hasMore: end < items.length, nextCursor, total: items.length },
    },
  };
}
