// Scan, redrive and delete: Nixie beside the baseline, interleaved, with each outcome checked in the sandbox's ledger.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { NIXIE, account } from "../support/processes.js";
import { LATENCY, cpuSeconds, percentile, row, table, timed } from "./measure.js";

/** @typedef {{work: "scan" | "redrive" | "delete", count: number, groups?: number}} Case */

const BASELINE = fileURLToPath(new URL("baseline.js", import.meta.url));
const RUNS = Number(process.env.NIXIE_BENCH_RUNS ?? 5);
/** No loops stands for Nixie. */
const LOOPS = (process.env.NIXIE_BENCH_LOOPS ?? "0,10,50,200").split(",").map(Number);

/**
 * @param {import("./measure.js").Sandbox} sandbox
 * @param {Case} test
 * @param {number} loops
 * @param {number} seed
 */
async function once({ url, pid, control }, { work, count, groups = 0 }, loops, seed) {
  const [queue, dlq] = ["orders", "orders-dlq"].map((name) => (groups ? `${name}.fifo` : name));
  await control("reset", { seed });
  await control("dead-letters", { queue, dlq, count, bytes: 1024, groups });
  await control("faults", LATENCY);
  const env = account(url);
  const options = { scan: [], redrive: ["--all", "--yes", "--rate", "max"], delete: ["--all", "--yes"] }[work];
  const cpu = cpuSeconds(pid);
  const result = loops
    ? await timed(process.execPath, [BASELINE, work, String(loops), `${url}/0/${dlq}`, `${url}/0/${queue}`], env)
    : await timed(NIXIE, [work, dlq, ...options], env);
  const sandboxCpu = cpuSeconds(pid) - cpu;
  rmSync(env.NIXIE_DATA_DIR ?? "", { recursive: true, force: true });

  const [left, arrived] = [await control("ledger", { queue: dlq }), await control("ledger", { queue })];
  assert.deepEqual([left.depth, left.in_flight], [work === "scan" ? count : 0, 0]);
  const moved = work === "redrive" ? count : 0;
  assert.deepEqual([arrived.depth, arrived.distinct, arrived.in_order], [moved, moved, true]);
  // A scan's closing wait comes before its release, so it is taken out. A shorter pause is not one of empty polls.
  const pause = work === "scan" && left.times.closing_wait > 900 ? left.times.closing_wait : 0;
  const seconds = (left.times.last_change - result.started - pause) / 1000;
  const calls = Object.values(left.calls).reduce((sum, calls) => sum + calls, 0) / count;
  return { seconds, closing: result.seconds - seconds, calls, peak: result.peak, sandboxCpu };
}

/**
 * @param {import("./measure.js").Sandbox} sandbox
 * @param {Case[]} cases
 */
export async function compare(sandbox, cases) {
  const contenders = LOOPS.map((loops) => (loops ? `${loops} loops` : "Nixie"));
  table("Work", ...contenders, "Against the best", "Closing wait: Nixie, best", "Calls a message", "Peak memory", "Sandbox's CPU");
  for (const test of cases) {
    /** @type {Awaited<ReturnType<typeof once>>[][]} */
    const results = LOOPS.map(() => []);
    for (let run = 0; run < RUNS; run++) {
      for (const [at, loops] of LOOPS.entries()) {
        // Ten loops on a large queue take a minute, nearly all of it waiting, and hardly vary.
        if (run === 0 || loops !== 10 || test.count < 20_000) results[at].push(await once(sandbox, test, loops, Date.now()));
      }
    }
    /** @type {(at: number, key: keyof typeof results[0][0]) => number} */
    const median = (at, key) => percentile(results[at].map((result) => result[key]), 0.5);
    const times = LOOPS.map((_, at) => median(at, "seconds"));
    const best = Math.max(0, times.indexOf(Math.min(...times.slice(1))));
    row(
      `${test.work} ${test.count.toLocaleString("en")}${test.groups ? `, FIFO in ${test.groups} groups` : ""}`,
      ...times.map((seconds) => `${seconds.toFixed(2)} s`),
      `${(times[best] / times[0]).toFixed(1)}×`,
      `${median(0, "closing").toFixed(1)} s, ${median(best, "closing").toFixed(1)} s`,
      median(0, "calls").toFixed(3),
      `${median(0, "peak")} MB`,
      `${median(0, "sandboxCpu").toFixed(2)} s`,
    );
  }
}
