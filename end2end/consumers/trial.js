// One consumer's incident: orders fail, Nixie says why, the faults are mended, and Nixie redrives.

import { setTimeout as sleep } from "node:timers/promises";

import { logGroup, startConsumer, startProducer } from "./launch.js";
import { readLogs } from "./logs.js";
import { nixieFor } from "./nixie.js";
import { plan } from "./orders.js";
import { createQueues } from "./queues.js";
import { record } from "./record.js";
import { score } from "./score.js";
import { openShop } from "./shop.js";

/** @import { Message } from "@aws-sdk/client-sqs" */
/** @import { Setting } from "./launch.js" */
/** @import { Burst, Order } from "./orders.js" */
/** @import { Score } from "./score.js" */
/** @import { Variant } from "./table.js" */
/** @typedef {ReturnType<typeof deadLetter>} DeadLetter */
/** @typedef {Score & {dead: number, processed: number, drained: boolean}} Result */

const FAIL_WITHIN_S = 180;
const DRAIN_WITHIN_S = 60;

/**
 * Whether `check` came true in time. It asks seldom, as every trial shares one emulator.
 * @param {number} seconds
 * @param {() => Promise<boolean>} check
 */
async function within(seconds, check) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(1000)) {
    if (await check()) return true;
  }
  return false;
}

/**
 * @param {Setting} setting
 * @param {Burst[]} bursts
 */
async function sendOrders(setting, bursts) {
  const send = await startProducer(setting);
  for (const { orders, pauseMs } of bursts) {
    for (const { payload } of orders) await send(JSON.stringify(payload));
    await sleep(pauseMs);
  }
}

/**
 * @param {Message} message
 * @param {Variant} variant
 * @param {Order[]} orders
 */
function deadLetter({ MessageId = "", Body = "", Attributes = {}, MessageAttributes = {} }, variant, orders) {
  const unwrap = variant.producer?.unwrap ?? JSON.parse;
  const { order_id } = unwrap(Body);
  const truth = orders.find((order) => order.id === order_id)?.fault;
  if (!truth) throw new Error(`${order_id} has no fault, yet it is a dead letter`);
  return {
    id: MessageId,
    body: Body,
    attributes: MessageAttributes,
    sent_at_ms: Number(Attributes.SentTimestamp),
    first_receive_ms: Number(Attributes.ApproximateFirstReceiveTimestamp),
    receive_count: Number(Attributes.ApproximateReceiveCount),
    truth,
    order_id,
  };
}

/**
 * @param {Variant} variant
 * @param {{dir: string, endpoint: string, recording: boolean}} options
 * @returns {Promise<Result>}
 */
export async function trial(variant, { dir, endpoint, recording }) {
  // Seeded by the app, so that it gets the same orders with and without the advice.
  const bursts = plan(variant.app, Object.keys(variant.titles));
  const orders = bursts.flatMap((burst) => burst.orders);
  const failing = orders.filter((order) => order.fault);
  const shop = await openShop(orders);
  /** @type {Record<string, string>} */
  const tags = variant.worker ? { "nixie:log-groups": logGroup(variant) } : {};
  const { source, dlq } = await createQueues(endpoint, variant.name, tags);
  const setting = { variant, dir, endpoint, source, shopUrl: shop.url };

  const { flushLogs } = await startConsumer(setting);
  await sendOrders(setting, bursts);
  const settled = await within(FAIL_WITHIN_S, async () => (await source.depth()) === 0 && (await dlq.depth()) >= failing.length);
  await flushLogs();
  if (!settled) {
    const tail = (await readLogs(endpoint, logGroup(variant))).slice(-10).map((event) => event.message);
    throw new Error(`${await dlq.depth()} of ${failing.length} dead letters came. The logs end:\n${tail.join("\n")}`);
  }
  const letters = (await dlq.peek()).map((message) => deadLetter(message, variant, orders));
  if (recording) await record(setting, letters);

  const nixie = nixieFor(endpoint);
  const truths = Object.fromEntries(letters.map(({ id, truth }) => [id, truth]));
  const scored = score(await nixie.causes(dlq.name), truths, variant.titles);

  shop.mend();
  await nixie.redrive(dlq.name);
  const drained = await within(DRAIN_WITHIN_S, async () => (await source.depth()) + (await dlq.depth()) === 0);
  const processed = failing.filter((order) => shop.done.has(order.id)).length;
  return { ...scored, dead: letters.length, processed, drained };
}
