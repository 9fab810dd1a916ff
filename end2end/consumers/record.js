// Saves a trial's dead letters and logs, so that the Rust tests can replay them without the framework.

import { mkdirSync, writeFileSync } from "node:fs";
import { homedir, hostname, release, tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

import { ROOT, TOOLS } from "../support/processes.js";
import { logGroup } from "./launch.js";
import { readLogs } from "./logs.js";
import { HEALTHY } from "./orders.js";
import { MAX_RECEIVE_COUNT, VISIBILITY_S } from "./queues.js";

/** @import { Setting } from "./launch.js" */
/** @import { Variant } from "./table.js" */
/** @import { DeadLetter } from "./trial.js" */

const LAMBDA_NOTE =
  "Run in ministack, which writes each line as its own event, stamps all of an invocation's lines with its end time, " +
  "gives each invocation its own stream, and omits the real runtime's prefixes.";

/**
 * Makes a line read as it would in a container or on Lambda.
 * @param {string} line
 * @param {string} dir
 */
function scrub(line, dir) {
  const scrubbed = line
    .replaceAll(`${dir}/venv`, "/usr/local")
    .replaceAll(dir, "/app")
    .replaceAll(/(\/[\w.-]+)*\/ministack-lambda-[\w-]+\/code/g, "/var/task")
    .replaceAll(/(\/[\w.-]+)*\/ministack-lambda-[\w-]+/g, "/var/runtime")
    .replaceAll(/(\/[\w.-]+)*\/lib\/python3/g, "/usr/local/lib/python3")
    .replaceAll(release(), "6.1.0")
    .replaceAll(new RegExp(`\\b${hostname()}\\b`, "g"), "ip-10-0-1-11");
  const left = [ROOT, TOOLS, `${homedir()}/`, `${tmpdir()}/`].find((path) => scrubbed.includes(path));
  if (left) throw new Error(`a recording would name ${left}: ${scrubbed}`);
  return scrubbed;
}

/**
 * @param {Variant} variant
 * @param {DeadLetter[]} letters
 */
function describe(variant, letters) {
  return {
    visibility_timeout_s: VISIBILITY_S,
    max_receive_count: MAX_RECEIVE_COUNT,
    consumer: variant.lambda ? "lambda" : "container",
    batch_size: variant.batchSize,
    partial_batch: Boolean(variant.lambda),
    framework: variant.framework,
    version: variant.version,
    logging: variant.advice ? `As ${variant.app}, plus the advice.` : variant.logging,
    advice: variant.advice?.line,
    note: variant.lambda && LAMBDA_NOTE,
    healthy_messages: HEALTHY,
    dead_letters: letters.length,
    log_group: logGroup(variant),
    titles: variant.titles,
    find: { text: letters[0].order_id, id: letters[0].id },
  };
}

/** @param {object[]} records */
function gzipLines(records) {
  return gzipSync(records.map((record) => `${JSON.stringify(record)}\n`).join(""), { level: 9 });
}

/**
 * @param {Setting} setting
 * @param {DeadLetter[]} letters
 */
export async function record({ variant, dir, endpoint }, letters) {
  const events = await readLogs(endpoint, logGroup(variant));
  const logs = events.map((event) => ({ ...event, message: scrub(event.message, dir) }));
  const out = join(ROOT, "engine/tests/recordings", `live-${variant.name}`);
  mkdirSync(out, { recursive: true });
  writeFileSync(join(out, "case.json"), `${JSON.stringify(describe(variant, letters), null, 1)}\n`);
  writeFileSync(join(out, "messages.jsonl.gz"), gzipLines(letters));
  writeFileSync(join(out, "logs.jsonl.gz"), gzipLines(logs));
}
