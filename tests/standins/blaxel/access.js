// The key is "right-key", the client "client:right-secret", and the first refresh token
// "refresh-0". Tokens last $STANDIN/token-seconds, and a change of $STANDIN/era revokes them all.
import { randomUUID } from "node:crypto";
import { Refusal } from "../lib/server.js";
import { setting } from "../lib/util.js";

/** @typedef {import("../lib/server.js").Call} Call */

/** @type {Map<string, { exp: number, era: string }>} */
const tokens = new Map();
let refreshes = 0;

/** @param {Call} call */
export function admit({ request: { headers } }) {
  const header = String(
    headers["x-blaxel-authorization"] ?? headers.authorization,
  );
  const token = tokens.get(header.replace(/^Bearer /, ""));
  const isLive =
    token && token.exp * 1000 > Date.now() && token.era === setting("era");
  if (header !== "Bearer right-key" && !isLive)
    throw new Refusal(401, `${header} is not valid`, "AUTHENTICATION_FAILED");
  if (headers["x-blaxel-workspace"] !== "acme")
    throw new Refusal(404, "there is no such workspace", "WORKSPACE_NOT_FOUND");
}

function issue() {
  const iat = Math.floor(Date.now() / 1000);
  const exp = iat + Number(setting("token-seconds") || 7200);
  const claims = Buffer.from(JSON.stringify({ iat, exp })).toString(
    "base64url",
  );
  const access_token = `e30.${claims}.signed-${randomUUID()}`;
  tokens.set(access_token, { exp, era: setting("era") });
  return { access_token, token_type: "Bearer", expires_in: exp - iat };
}

/** @param {Call} call */
function grant({ json, request }) {
  if (
    json?.grant_type === "client_credentials" &&
    request.headers.authorization === `Basic ${btoa("client:right-secret")}`
  )
    return { json: issue() };
  if (
    json?.grant_type === "refresh_token" &&
    json.device_code === "the-device" &&
    json.refresh_token === `refresh-${refreshes}`
  )
    return { json: { ...issue(), refresh_token: `refresh-${++refreshes}` } };
  throw new Refusal(
    400,
    `invalid grant ${json?.refresh_token ?? request.headers.authorization}`,
  );
}

/** @type {import("../lib/server.js").Route[]} */
export const routes = [["token", "POST /v0/oauth/token", grant]];
