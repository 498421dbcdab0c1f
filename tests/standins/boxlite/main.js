// A stand-in for BoxLite's two servers: `main.js serve` or `main.js hosted`. lib.sh starts it.
// Each lane is an account. A test may write these in $STANDIN:
//   habits    words: 0.9 (serve before `auto_stop`), old (serve before `inbound`), paged,
//             slow-boot, slow-reader, ignores-user, copies-only-stopped (as the description says)
//   mishaps   see execution.js
import { Refusal, serve } from "../lib/server.js";
import { Spec } from "../lib/spec.js";
import { Box, hasHabit, isHosted } from "./box.js";
import { checkCreate, refuse } from "./dialect.js";

/** @typedef {import("../lib/server.js").Call} Call */
/** @typedef {import("../lib/server.js").Reply} Reply */
/** @typedef {import("../lib/server.js").Route} Route */

const KEY = "blk_standin_0123456789";
const root = isHosted ? "/api/v1" : "/v1";
const changed = isHosted ? 201 : 200;
const spec = Spec.load("boxlite.openapi.yaml");

/** @param {Call} call */
const boxesOf = (call) => [...Box.all].filter((box) => box.lane === call.lane);

/** serve also takes the start of an id. @param {Call} call */
function find(call) {
  const key = call.params.box;
  const boxes = boxesOf(call);
  const box =
    boxes.find(({ id, name }) => id === key || name === key) ??
    boxes.find(({ id }) => !isHosted && id.startsWith(key));
  if (box) return box;
  throw new Refusal(
    404,
    isHosted ? `Box with ID or name ${key} not found` : `box not found: ${key}`,
  );
}

/** @param {Call} call */
function checkNameIsFree(call) {
  const { name } = call.json;
  if (!name || !boxesOf(call).some((box) => box.name === name)) return;
  if (isHosted) throw new Refusal(409, `Box with name ${name} already exists`);
  throw new Refusal(400, `box with name '${name}' already exists`);
}

/** @param {Call} call @returns {Promise<Reply>} */
async function create(call) {
  checkCreate(call.json);
  checkNameIsFree(call);
  const box = new Box(call.lane, call.json);
  if (isHosted) await box.start();
  return { status: 201, json: box };
}

/** @param {Call} call @returns {Reply} */
function list(call) {
  const boxes = boxesOf(call);
  if (!hasHabit("paged")) return { json: { boxes } };
  const at = Number(call.query.get("pageToken"));
  const next_page_token = at + 1 < boxes.length ? `${at + 1}` : null;
  return { json: { boxes: boxes.slice(at, at + 1), next_page_token } };
}

/** @param {"start" | "stop"} verb @returns {Route[2]} */
const change = (verb) => async (call) => {
  const box = find(call);
  await box[verb]();
  return { status: changed, json: box };
};

/** @param {Call} call @returns {Promise<Reply>} */
async function remove(call) {
  await find(call).remove();
  return { status: 204 };
}

/** @param {Call} call @returns {Promise<Reply>} */
async function exec(call) {
  const execution_id = await find(call).exec(call.json, call.params.box);
  return { status: 201, json: { execution_id } };
}

/** serve knows one only under the very id or name that it was started with. @param {Call} call */
function execution(call) {
  const found = find(call).executions.get(call.params.exec);
  if (found && (isHosted || found.boxKey === call.params.box)) return found;
  throw new Refusal(404, `execution not found: ${call.params.exec}`);
}

/** @param {Call} call @returns {Reply} */
function kill(call) {
  execution(call).signal(9);
  find(call).executions.delete(call.params.exec);
  return { status: 204 };
}

/** @param {Call} call @returns {Promise<Reply>} */
async function clone(call) {
  checkNameIsFree(call);
  return { status: 201, json: await find(call).clone(call.json.name) };
}

/** @param {Call} call @returns {Promise<Reply>} */
async function snapshot(call) {
  return { status: 201, json: await find(call).snapshot(call.json.name) };
}

/** @param {Call} call @returns {Promise<Reply>} */
async function restore(call) {
  await find(call).restore(call.params.name);
  return { status: 204 };
}

/** @type {Route[]} */
const boxRoutes = [
  ["create", "POST", create],
  ["list", "GET", list],
  ["get", "GET /{box}", (call) => ({ json: find(call) })],
  ["delete", "DELETE /{box}", remove],
  ["start", "POST /{box}/start", change("start")],
  ["stop", "POST /{box}/stop", change("stop")],
  ["exec", "POST /{box}/exec", exec],
  [
    "attach",
    "GET /{box}/executions/{exec}/attach",
    (call) => execution(call).attach(),
  ],
  [
    "state",
    "GET /{box}/executions/{exec}",
    (call) => ({ json: execution(call) }),
  ],
  ["kill", "DELETE /{box}/executions/{exec}", kill],
];

/** @type {Route[]} */
const diskRoutes = [
  ["clone", "POST /{box}/clone", clone],
  ["snapshot", "POST /{box}/snapshots", snapshot],
  ["restore", "POST /{box}/snapshots/{name}/restore", restore],
];

/** @param {string} prefix @param {Route[]} routes @returns {Route[]} */
const under = (prefix, routes) =>
  routes.map(([name, pattern, handle]) => {
    const [method, path = ""] = pattern.split(" ");
    return [name, `${method} ${root}${prefix}/boxes${path}`, handle];
  });

const capabilities = { snapshots_enabled: !isHosted, clone_enabled: !isHosted };

/** @type {Route[2]} */
function noRoute(call) {
  if (!isHosted) return { status: 404 };
  throw new Refusal(404, `Cannot ${call.method} ${call.path}`);
}

serve({
  routes: [
    ["config", `GET ${root}/config`, () => ({ json: { capabilities } })],
    ...under("", boxRoutes),
    ...(isHosted ? under("/org/team", boxRoutes) : under("", diskRoutes)),
    ["unknown", "* {path*}", noRoute],
  ],
  refuse,
  admit({ request }, route) {
    if (route !== "config" && request.headers.authorization !== `Bearer ${KEY}`)
      throw new Refusal(401, "invalid or missing API key");
  },
  // The description gives every box a prefix, and says in words that it may be empty.
  validate: (call) =>
    spec?.check(
      call,
      call.path
        .slice(root.length)
        .replace(/^(\/org\/team)?\/boxes/, "/p/boxes"),
    ) ?? [],
  close: () => Promise.all([...Box.all].map((box) => box.jail.stop())),
  maxMessage: 1 << 20,
});
