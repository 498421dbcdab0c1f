// Holds requests to a provider's own OpenAPI description, which is read from ../shared.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import { parse } from "yaml";
import { matchPath, setting } from "./util.js";

const lenient = { strict: false, validateFormats: false, allErrors: true };

export class Spec {
  #ajv = new Ajv2020(lenient);
  #textAjv = new Ajv2020({ ...lenient, coerceTypes: true });
  /** @type {[template: string, item: any][]} */
  #paths;

  /**
   * Nothing, unless the test asked for checks with `need_spec`, which says so if there is no file.
   * @param {string} name in ../shared/providers/specs
   * @param {(document: any) => void} [amend] adds what the file is known to lack
   */
  static load(name, amend) {
    const file = join(process.env.SHARED ?? "", "providers/specs", name);
    if (!setting("validates") || !existsSync(file)) return undefined;
    const document = parse(readFileSync(file, "utf8"));
    amend?.(document);
    return new Spec(document);
  }

  /** @param {any} document */
  constructor(document) {
    this.document = document;
    const literal = (/** @type {string} */ template) =>
      template.replace(/\{.*?\}/g, "").length;
    this.#paths = Object.entries(document.paths).sort(
      ([a], [b]) => literal(b) - literal(a),
    );
  }

  /** A copy with every $ref followed. @param {any} node @returns {any} */
  #resolve(node) {
    if (typeof node !== "object" || node === null) return node;
    if (Array.isArray(node)) return node.map((item) => this.#resolve(item));
    if (typeof node.$ref === "string") {
      let target = this.document;
      for (const key of node.$ref.split("/").slice(1)) target = target[key];
      return this.#resolve(target);
    }
    return Object.fromEntries(
      Object.entries(node).map(([key, item]) => [key, this.#resolve(item)]),
    );
  }

  /** @param {Ajv2020} ajv @param {any} schema @param {unknown} value @param {string} what */
  #flaws(ajv, schema, value, what) {
    if (ajv.validate(schema ?? {}, value)) return [];
    return (ajv.errors ?? []).map(
      ({ instancePath, message, params }) =>
        `${what}${instancePath} ${message} ${JSON.stringify(params)}`,
    );
  }

  /** @param {any[]} parameters @param {Record<string, string>} params @param {URLSearchParams} query */
  #checkParameters(parameters, params, query) {
    const flaws = [...query.keys()]
      .filter((key) => !parameters.some(({ name }) => name === key))
      .map((key) => `there is no parameter ${key}`);
    for (const { name, in: place, required, schema } of parameters) {
      if (place !== "path" && place !== "query") continue;
      const value = place === "path" ? params[name] : query.get(name);
      if (value !== null)
        flaws.push(...this.#flaws(this.#textAjv, schema, value, name));
      else if (required) flaws.push(`the parameter ${name} is missing`);
    }
    return flaws;
  }

  /** @param {any} wanted @param {import("./server.js").Call} call */
  #checkBody(wanted, call) {
    if (!call.body.length) return wanted?.required ? ["it needs a body"] : [];
    const type = call.request.headers["content-type"]?.split(";")[0] ?? "";
    const content = wanted?.content[type];
    if (!content) return [`it takes no body of type '${type}'`];
    if (type !== "application/json") return [];
    return this.#flaws(this.#ajv, content.schema, call.json, "body");
  }

  /**
   * What is wrong with a request. A final {path} in a template may span segments.
   * @param {import("./server.js").Call} call
   * @param {string} path as the description has it, without the server's own prefix
   * @returns {string[]}
   */
  check(call, path) {
    for (const [template, item] of this.#paths) {
      const params = matchPath(template.replace(/\{path\}$/, "{path*}"), path);
      const operation = item[call.method.toLowerCase()];
      if (!params || !operation) continue;
      const parameters = [item, operation].flatMap((o) => o.parameters ?? []);
      return [
        ...this.#checkParameters(this.#resolve(parameters), params, call.query),
        ...this.#checkBody(this.#resolve(operation.requestBody), call),
      ];
    }
    return ["there is no such operation"];
  }
}
