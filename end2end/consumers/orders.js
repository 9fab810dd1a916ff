// The orders of one trial, and which of them are to fail. The same seed gives the same plan.

import { createHash } from "node:crypto";

/**
 * @typedef {object} Order
 * @property {string} id
 * @property {string | null} fault
 * @property {object} payload
 * @property {{depot: string, left: number}} shortage What its depot says, if its fault is out-of-stock.
 */

/** @typedef {(low: number, high: number) => number} Dice Both ends included. */
/** @typedef {{orders: Order[], pauseMs: number}} Burst */

export const HEALTHY = 42;
// Uneven, as in a real incident.
const ORDERS_PER_FAULT = [10, 8, 6, 4];

const TENANTS = ["acme", "globex", "hooli", "initech", "umbrella"];
const CURRENCIES = ["EUR", "GBP", "USD"];
const DEPOTS = ["leeds", "lyon", "porto", "Milton Keynes", "gdansk"];

/**
 * @param {string} seed
 * @returns {Dice}
 */
function seeded(seed) {
  let throws = 0;
  return (low, high) => {
    const digest = createHash("sha256").update(`${seed} ${throws++}`).digest();
    return low + (digest.readUInt32BE() % (high - low + 1));
  };
}

/**
 * Only a missing field shows in the payload. The shop plants the other faults, by order id.
 * @param {string | null} fault
 * @param {Dice} dice
 * @returns {Order}
 */
function order(fault, dice) {
  /** @param {string[]} choices */
  const pick = (choices) => choices[dice(0, choices.length - 1)];
  const id = `ORD-${dice(1_000_000, 9_999_999)}`;
  const customer = dice(1000, 9999);
  const qty = dice(1, 24);
  const payload = {
    order_id: id,
    tenant: pick(TENANTS),
    currency: pick(CURRENCIES),
    total_cents: dice(500, 90_000),
    customer: { id: customer, email: `user${customer}@example.com` },
    address: fault === "missing-address" ? undefined : { postcode: `ZZ${dice(1, 99)} 9ZZ` },
    lines: [{ sku: `SKU-${dice(1000, 9999)}`, qty }],
  };
  return { id, fault, payload, shortage: { depot: pick(DEPOTS), left: dice(0, qty - 1) } };
}

/**
 * @param {string} seed
 * @param {string[]} faults
 * @returns {Burst[]}
 */
export function plan(seed, faults) {
  const dice = seeded(seed);
  const failing = ORDERS_PER_FAULT.flatMap((count, index) => Array(count).fill(faults[index]));
  const waiting = [...failing, ...Array(HEALTHY).fill(null)];
  const bursts = [];
  while (waiting.length > 0) {
    const size = Math.min(dice(1, 10), waiting.length);
    const drawn = Array.from({ length: size }, () => waiting.splice(dice(0, waiting.length - 1), 1)[0]);
    bursts.push({ orders: drawn.map((fault) => order(fault, dice)), pauseMs: dice(100, 2000) });
  }
  return bursts;
}
