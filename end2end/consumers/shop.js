// The services that a consumer calls for each order. They misbehave for the planted orders until mended.
//
//   GET  /defaults           Fields to use where an order has none.  missing-address: there are none.
//   GET  /orders/ID/stock    {depot, left}                           out-of-stock: too few are left.
//   GET  /orders/ID/carrier  {url}, to POST a booking to.            carrier-404, carrier-refused: a stale one.
//   POST /orders/ID/payment                                          payments-503
//   POST /orders/ID/done     The consumer's word that it succeeded.

import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";

import { onStop } from "../support/processes.js";

/** @import { Order } from "./orders.js" */

const DEFAULTS = { address: { postcode: "ZZ1 1ZZ" } };
const PLENTY = { depot: "leeds", left: 500 };

/**
 * The near end of a connection refuses callers, and no other program can be given its port.
 * @param {number} serverPort
 */
async function refusingPort(serverPort) {
  const socket = connect(serverPort, "127.0.0.1");
  await once(socket, "connect");
  onStop(() => socket.destroy());
  return socket.localPort;
}

/** @param {Order[]} orders */
export async function openShop(orders) {
  // No timeouts, so that the refusing port's connection lasts.
  const server = createServer({ headersTimeout: 0, requestTimeout: 0 }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onStop(() => server.close().closeAllConnections());
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const url = `http://127.0.0.1:${port}`;
  const refusing = `http://127.0.0.1:${await refusingPort(port)}`;

  /** @type {Set<string>} */
  const done = new Set();
  let mended = false;

  /** @param {string | null} fault */
  function carrierUrl(fault) {
    if (fault === "carrier-404") return `${url}/v1/bookings`;
    if (fault === "carrier-refused") return `${refusing}/v2/bookings`;
    return `${url}/v2/bookings`;
  }

  /**
   * @param {string} path
   * @returns {[number, object]}
   */
  function answer(path) {
    if (path === "/defaults") return [200, mended ? DEFAULTS : {}];
    if (path === "/v2/bookings") return [200, {}];
    const [, id, step] = path.match(/^\/orders\/(.+)\/(\w+)$/) ?? [];
    const order = orders.find((order) => order.id === id);
    if (!order) return [404, {}];
    const fault = mended ? null : order.fault;
    if (step === "stock") return [200, fault === "out-of-stock" ? order.shortage : PLENTY];
    if (step === "carrier") return [200, { url: carrierUrl(fault) }];
    if (step === "payment") return [fault === "payments-503" ? 503 : 200, {}];
    if (step !== "done") return [404, {}];
    done.add(id);
    return [200, {}];
  }

  server.on("request", (request, response) => {
    const [status, body] = answer(new URL(request.url ?? "/", url).pathname);
    response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
  });
  return { url, done, mend: () => (mended = true) };
}
