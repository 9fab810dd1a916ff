// Writes and reads the emulator's CloudWatch Logs.

import { randomBytes } from "node:crypto";
import { createInterface } from "node:readline";

import { onStop } from "../support/processes.js";

/** @typedef {{timestamp: number, stream: string, message: string}} LogEvent */

// The emulator takes the region from this header, and checks no signature.
const AUTHORIZATION = "AWS4-HMAC-SHA256 Credential=test/20270101/eu-west-1/logs/aws4_request, SignedHeaders=host, Signature=0";
const SHIP_EVERY_MS = 1000;

/**
 * @param {string} endpoint
 * @param {string} action
 * @param {object} request
 * @returns {Promise<any>}
 */
async function call(endpoint, action, request) {
  const headers = {
    Authorization: AUTHORIZATION,
    "Content-Type": "application/x-amz-json-1.1",
    "X-Amz-Target": `Logs_20140328.${action}`,
  };
  const response = await fetch(endpoint, { method: "POST", headers, body: JSON.stringify(request) });
  if (!response.ok) throw new Error(`${action} failed: ${await response.text()}`);
  return response.json();
}

/**
 * Ships output as Docker's awslogs driver does: an event for each line that is not empty, stamped as it arrives.
 * @param {string} endpoint
 * @param {string} logGroupName
 */
export async function logShipper(endpoint, logGroupName) {
  const stream = { logGroupName, logStreamName: `ecs/worker/${randomBytes(16).toString("hex")}` };
  await call(endpoint, "CreateLogGroup", { logGroupName });
  await call(endpoint, "CreateLogStream", stream);

  /** @type {{timestamp: number, message: string}[]} */
  const waiting = [];
  let shipped = Promise.resolve();

  async function ship() {
    const logEvents = waiting.splice(0);
    if (logEvents.length > 0) await call(endpoint, "PutLogEvents", { ...stream, logEvents });
  }

  /** One call at a time keeps the lines in order. Once one has failed, every later flush fails. */
  function flush() {
    shipped = shipped.then(ship);
    return shipped;
  }

  /** @param {NodeJS.ReadableStream} output */
  function follow(output) {
    createInterface({ input: output }).on("line", (message) => {
      if (message) waiting.push({ timestamp: Date.now(), message });
    });
  }

  // The trial's own flush reports any failure.
  const timer = setInterval(() => flush().catch(() => {}), SHIP_EVERY_MS);
  onStop(() => clearInterval(timer));
  return { follow, flush };
}

/**
 * @param {string} endpoint
 * @param {string} logGroupName
 * @returns {Promise<LogEvent[]>}
 */
export async function readLogs(endpoint, logGroupName) {
  const limit = 10_000;
  /** @type {{events: {timestamp: number, logStreamName: string, message: string}[]}} */
  const { events } = await call(endpoint, "FilterLogEvents", { logGroupName, limit });
  if (events.length >= limit) throw new Error(`${logGroupName} is longer than the emulator's one page`);
  return events.map(({ timestamp, logStreamName, message }) => ({ timestamp, stream: logStreamName, message }));
}
