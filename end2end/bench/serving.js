// Pages, the API and commands on a large DLQ and a large account.

import assert from "node:assert/strict";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";

import { NIXIE, account, serve, until } from "../support/processes.js";
import { LATENCY, memory, percentile, row, table, timed } from "./measure.js";

/**
 * Uncompressed, so that the time is the server's.
 * @param {string} url
 * @returns {Promise<{ms: number, body: string}>}
 */
function load(url) {
  const started = performance.now();
  return new Promise((resolve, reject) => {
    get(url, (response) => {
      /** @type {Buffer[]} */
      const chunks = [];
      response.on("data", (chunk) => chunks.push(chunk));
      response.on("end", () => {
        if (response.statusCode !== 200) reject(new Error(`${url}: ${response.statusCode}`));
        resolve({ ms: performance.now() - started, body: Buffer.concat(chunks).toString() });
      });
    });
  });
}

/** @param {(run: number) => string} url */
async function p95(url) {
  const times = [];
  for (let run = 0; run < 40; run++) times.push((await load(url(run))).ms);
  return `${percentile(times, 0.95).toFixed(0)} ms`;
}

/** @param {import("./measure.js").Sandbox} sandbox */
export async function pages({ url, control }) {
  await control("reset", { seed: Date.now() });
  await control("queues", { queue: "service", count: 1998 });
  await control("dead-letters", { queue: "orders", dlq: "orders-dlq", count: 100_000, bytes: 1024 });
  await control("faults", LATENCY);
  const env = account(url);
  table("2,000 queues and a DLQ of 100,000", "Result");
  const started = Date.now();
  const nixie = await serve(env);
  await until(async () => (await load(nixie.url)).body.includes("service-01997"));
  row("First overview with names, from process start", `${Date.now() - started} ms`);
  const isCounted = async () => !(await load(`${nixie.url}/api/v1/queues?offset=1990`)).body.includes('"visible":null');
  await until(async () => (await sleep(50), (await isCounted()) && !(await load(nixie.url)).body.includes(">…<")));
  row("With every count", `${Date.now() - started} ms`);
  await sleep(3000);
  row("Memory, idle", `${memory(nixie.pid, "VmRSS")} MB`);
  const wasm = (await load(nixie.url)).body.match(/href="([^"]+\.wasm)"/)?.[1];
  row("Wasm, gzipped", `${Math.round(gzipSync(await (await fetch(nixie.url + wasm)).arrayBuffer()).length / 1024)} KB`);

  const dlq = `${nixie.url}/queues/orders-dlq`;
  const api = `${nixie.url}/api/v1/queues/orders-dlq`;
  await fetch(`${api}/scans`, { method: "POST" });
  row("The first page after a scan", `${(await load(dlq)).ms.toFixed(0)} ms`);
  await load(`${api}/causes`);
  /** @type {[string, (run: number) => string][]} */
  const everyday = [
    ["Overview", () => nixie.url],
    ["A page of the list, with its causes", (run) => `${dlq}?page=${run * 37 + 1}`],
  ];
  /** @type {[string, (run: number) => string][]} */
  const others = [
    ["A queue's details", () => `${dlq}?view=details`],
    ["Map", () => `${nixie.url}/map`],
    ["Text search, each a new one", (run) => `${dlq}?q=ORD-00${10_000 + run * 997}`],
    ["Path search for a number, each a new one", (run) => `${dlq}?q=$.customer.id=${run * 101}`],
    ["Path search by range, each a new one", (run) => `${dlq}?q=$.amount>${run * 1001}`],
    ["Breakdown by a path", () => `${dlq}?by=$.customer.tenant`],
    ["API: 100 messages", (run) => `${api}/messages?offset=${run * 2000}`],
    ["API: causes", () => `${api}/causes`],
  ];
  for (const [name, link] of [...everyday, ...others]) row(`${name}, p95`, await p95(link));
  row("`nixie messages --where`, from the scan", `${(await timed(NIXIE, ["messages", "orders-dlq", "--where", "$.n=77"], env)).seconds} s`);
  row("`nixie queues`", `${(await timed(NIXIE, ["queues"], env)).seconds} s`);

  const request = { kind: "redrive", queue: "orders-dlq", selection: "all", rate: "max" };
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(request) };
  const previewed = Date.now();
  const { job } = await (await fetch(`${nixie.url}/api/v1/jobs?confirm=true`, options)).json();
  row("Previewing a redrive of them all", `${Date.now() - previewed} ms`);
  const during = [...everyday, /** @type {typeof everyday[0]} */ (["The job's page", () => `${nixie.url}/jobs/${job}`])];
  const times = during.map(() => /** @type {number[]} */ ([]));
  while ((await load(`${nixie.url}/api/v1/jobs/${job}`)).body.includes('"state":"running"')) {
    for (const [at, [, link]] of during.entries()) times[at].push((await load(link(0))).ms);
    await sleep(100);
  }
  during.forEach(([name], at) => row(`${name}, while it runs at \`max\`, p95`, `${percentile(times[at], 0.95).toFixed(0)} ms`));
  assert.equal((await control("ledger", { queue: "orders" })).distinct, 100_000);
  row("The server's peak memory through all of that", `${memory(nixie.pid, "VmHWM")} MB`);
  await nixie.stop();
}
