// How the two servers differ in what they refuse, and in how they say so.
import { STATUS_CODES } from "node:http";
import { Refusal } from "../lib/server.js";
import { hasHabit, isHosted } from "./box.js";

/** @type {Record<number, [type: string, code: string]>} */
const kinds = {
  400: ["InvalidArgumentError", "invalid_argument"],
  401: ["AuthError", "unauthenticated"],
  404: ["NotFoundError", "not_found"],
  409: ["InvalidStateError", "invalid_state"],
  422: ["ImageError", "image_pull_failed"],
  429: ["ResourceExhaustedError", "resource_exhausted"],
};

const fields =
  `name image rootfs_path cpus memory_mib disk_size_gb working_dir env entrypoint cmd
  user tty advanced network auto_stop auto_delete auto_resume detach`.split(
    /\s+/,
  );

/** @type {import("../lib/server.js").Service["refuse"]} */
export function refuse({ status, message, code }, { path }) {
  if (code === "framework") return { status, body: message };
  if (!isHosted) {
    const [type, code] = kinds[status] ?? ["InternalError", "internal"];
    return { status, json: { error: { message, type, code } } };
  }
  if (path.endsWith("/attach")) return { status };
  if (path.includes("/exec")) return { status, json: { error: message } };
  const error = STATUS_CODES[status];
  return { status, json: { statusCode: status, error, message, path } };
}

/** The hosted service drops fields that it does not know; serve refuses them. @param {any} wish */
export function checkCreate(wish) {
  if (!wish)
    throw new Refusal(400, "Failed to parse the request body", "framework");
  if (isHosted) {
    if (!["base", "python", "node"].includes(wish.image ?? "base"))
      throw new Refusal(400, `Unsupported image '${wish.image}'`);
    if (wish.memory_mib < 256)
      throw new Refusal(400, "memory_mib must not be less than 256");
    return;
  }
  if (hasHabit("0.9") && "auto_stop" in wish)
    throw new Refusal(422, "unknown field `auto_stop`", "framework");
  const unknown =
    hasHabit("old") && wish.network?.inbound
      ? "inbound"
      : Object.keys(wish).find((key) => !fields.includes(key));
  if (unknown)
    throw new Refusal(422, `unknown field \`${unknown}\``, "framework");
  if (wish.auto_stop > 0) throw new Refusal(400, "auto_stop is not supported");
}
