import { readFileSync } from "node:fs";
import { join } from "node:path";

if (!process.env.STANDIN) throw new Error("STANDIN must name a directory");

/** Where a stand-in keeps its sandboxes and logs, and finds what a test asks of it. */
export const home = process.env.STANDIN;

/** What a test wrote to that file, or "". @param {string} name */
export function setting(name) {
  try {
    return readFileSync(join(home, name), "utf8").trim();
  } catch {
    return "";
  }
}

/**
 * The values of a template's {name}, one segment, and {name*}, any number of them.
 * @param {string} template @param {string} path
 * @returns {Record<string, string> | undefined}
 */
export function matchPath(template, path) {
  const pattern = template
    .replaceAll(".", "\\.")
    .replace(/\{(\w+)\*\}/g, "(?<$1>.*)")
    .replace(/\{(\w+)\}/g, "(?<$1>[^/]+)");
  const match = new RegExp(`^${pattern}$`).exec(path);
  if (!match) return undefined;
  return Object.fromEntries(
    Object.entries(match.groups ?? {}).map(([name, value]) => [
      name,
      decodeURIComponent(value),
    ]),
  );
}

/** Whether the test has put that word in $STANDIN/habits. @param {string} habit */
export const hasHabit = (habit) =>
  setting("habits").split(/\s+/).includes(habit);
