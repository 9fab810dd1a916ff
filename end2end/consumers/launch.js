// Starts a consumer as a function or a worker, and gives a way to send it orders.

import { spawn } from "node:child_process";
import { once } from "node:events";

import { Lambda } from "@aws-sdk/client-lambda";
import { zipSync } from "fflate";

import { account, onStop } from "../support/processes.js";
import { readTree } from "./install.js";
import { logShipper } from "./logs.js";
import { VISIBILITY_S, clientSettings } from "./queues.js";

/** @import { Queue } from "./queues.js" */
/** @import { Variant } from "./table.js" */
/** @typedef {{variant: Variant, dir: string, endpoint: string, source: Queue, shopUrl: string}} Setting */

/** @param {Variant} variant */
export function logGroup({ name, lambda }) {
  return lambda ? `/aws/lambda/${name}` : `/ecs/${name}`;
}

/**
 * @param {string[]} command
 * @param {Setting} setting
 */
async function startProcess([program, ...args], { dir, endpoint, source, shopUrl }) {
  const env = { ...account(endpoint), QUEUE_URL: source.url, SHOP_URL: shopUrl };
  // A group of its own, so that a worker's children end with it.
  const child = spawn(program, args, { cwd: dir, env, detached: true });
  await once(child, "spawn");
  const closed = once(child, "close");
  onStop(async () => {
    if (child.exitCode !== null || child.signalCode !== null) return;
    process.kill(-Number(child.pid), "SIGKILL");
    await closed;
  });
  return child;
}

/** @param {Setting} setting */
async function startFunction({ variant, dir, endpoint, source, shopUrl }) {
  const lambda = new Lambda(clientSettings(endpoint));
  await lambda.createFunction({
    FunctionName: variant.name,
    Runtime: /** @type {import("@aws-sdk/client-lambda").Runtime} */ (variant.lambda?.runtime),
    Handler: variant.lambda?.handler,
    Role: "arn:aws:iam::000000000000:role/test",
    Timeout: VISIBILITY_S,
    Environment: { Variables: { SHOP_URL: shopUrl } },
    Code: { ZipFile: zipSync(readTree(dir), { level: 1 }) },
  });
  // Otherwise the emulator leaves the unpacked code behind.
  onStop(() => lambda.deleteFunction({ FunctionName: variant.name }).catch(() => {}));
  await lambda.createEventSourceMapping({
    FunctionName: variant.name,
    EventSourceArn: source.arn,
    BatchSize: variant.batchSize,
    FunctionResponseTypes: ["ReportBatchItemFailures"],
    ScalingConfig: { MaximumConcurrency: 2 },
  });
}

/**
 * @param {Setting} setting
 * @returns {Promise<{flushLogs: () => Promise<void>}>}
 */
export async function startConsumer(setting) {
  const { variant, endpoint } = setting;
  if (!variant.worker) {
    await startFunction(setting);
    return { flushLogs: async () => {} };
  }
  const shipper = await logShipper(endpoint, logGroup(variant));
  const worker = await startProcess(variant.worker, setting);
  shipper.follow(worker.stdout);
  shipper.follow(worker.stderr);
  return { flushLogs: shipper.flush };
}

/**
 * @param {Setting} setting
 * @returns {Promise<(body: string) => unknown>}
 */
export async function startProducer(setting) {
  const { variant, source } = setting;
  if (!variant.producer) return source.send;
  const producer = await startProcess(variant.producer.command, setting);
  producer.stderr.pipe(process.stderr);
  producer.stdin.on("error", (error) => console.error(`${variant.name}'s producer: ${error.message}`));
  await once(producer.stdout, "data", { signal: AbortSignal.timeout(60_000) });
  return (body) => producer.stdin.write(`${body}\n`);
}
