// A slow network in front of a loopback port.
import { once } from "node:events";
import { connect, createServer } from "node:net";

/** Gives the loopback port that it chose. @param {import("node:net").Server} server */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/** @param {import("node:net").Socket} from @param {import("node:net").Socket} to @param {number} ms */
function forward(from, to, ms) {
  from.on("data", (bytes) => setTimeout(() => to.write(bytes), ms));
  from.on("close", () => setTimeout(() => to.end(), ms));
  from.on("error", () => {});
}

/** Gives a port that leads to `port`. Connecting takes a round trip too. @param {number} port @param {number} rtt */
export function behindDelay(port, rtt) {
  const server = createServer({ noDelay: true }, (client) => {
    client.on("error", () => {});
    setTimeout(() => {
      const inner = connect({ port, host: "127.0.0.1", noDelay: true });
      forward(client, inner, rtt / 2);
      forward(inner, client, rtt / 2);
    }, rtt);
  });
  return listen(server);
}
