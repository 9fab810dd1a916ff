// Half an hour of traffic, faults and open browsers: memory and the store should level off, and nothing should panic.

import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { launch, open } from "../support/browser.js";
import { account, demo, serve, until } from "../support/processes.js";
import { LATENCY, memory, row, table } from "./measure.js";

const MINUTES = Number(process.env.NIXIE_SOAK_MINUTES ?? 30);
const BATCH = 500;
const FAULTS = { ...LATENCY, throttle: 0.02, server_error: 0.02, entry_failure: 0.01, empty_receive: 0.05, duplicate_delivery: 0.01 };

/** @param {string} dir */
function megabytes(dir) {
  const files = readdirSync(dir, { recursive: true, encoding: "utf8" });
  return (files.reduce((sum, file) => sum + (statSync(join(dir, file), { throwIfNoEntry: false })?.size ?? 0), 0) / 2 ** 20).toFixed(0);
}

/**
 * Scans the DLQ and redrives all of it, and gives the ended job.
 * @param {string} api
 */
async function redrive(api) {
  await fetch(`${api}/queues/orders-dlq/scans`, { method: "POST" });
  const body = JSON.stringify({ kind: "redrive", queue: "orders-dlq", selection: "all", rate: "max" });
  const { job } = await (await fetch(`${api}/jobs?confirm=true`, { method: "POST", headers: { "content-type": "application/json" }, body })).json();
  if (job) await until(async () => (await sleep(500), !(await (await fetch(`${api}/jobs/${job}`)).text()).includes('"state":"running"')));
}

/** @param {import("./measure.js").Sandbox} sandbox */
export async function soak({ url, control }) {
  await control("queues", { queue: "service", count: 100 });
  await control("faults", FAULTS);
  const env = account(url);
  const [nixie, shop] = [await serve(env, { config: 'keep_archive = "2m"' }), await demo()];
  const browser = await launch();
  const tabs = [await open(browser, ""), await open(browser, ""), await open(browser, "")];
  await tabs[1].page.goto(`${nixie.url}/jobs`);
  table("Minute", "Messages redriven", "Memory", "Store", "The demo's memory");
  const started = Date.now();
  for (let minute = 1; minute <= MINUTES; minute++) {
    for (let round = 0; round < 2 && Date.now() < started + minute * 60_000; round++) {
      await control("dead-letters", { queue: "orders", dlq: "orders-dlq", count: BATCH, bytes: 1024 });
      await redrive(`${nixie.url}/api/v1`);
      await tabs[0].page.goto(round ? nixie.url : `${nixie.url}/queues/orders-dlq`);
      await tabs[2].page.goto(round ? shop.url : `${shop.url}/map`);
    }
    await sleep(Math.max(0, started + minute * 60_000 - Date.now()));
    if (minute % 3 && minute !== MINUTES) continue;
    const { depth } = await control("ledger", { queue: "orders" });
    row(minute, depth, `${memory(nixie.pid, "VmRSS")} MB`, `${megabytes(env.NIXIE_DATA_DIR ?? "")} MB`, `${memory(shop.pid, "VmRSS")} MB`);
  }
  for (const server of [nixie, shop]) {
    assert.ok((await fetch(`${server.url}/healthz`)).ok);
    assert.doesNotMatch(server.log, /panicked/);
  }
}
