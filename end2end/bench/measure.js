import { readFileSync } from "node:fs";

import { run } from "../support/processes.js";

/** @typedef {Awaited<ReturnType<typeof import("../support/processes.js").sandbox>>} Sandbox */

export const LATENCY = { latency_ms: 20 };

/**
 * @param {number[]} values
 * @param {number} share
 */
export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
}

/**
 * In megabytes. `VmHWM` is the peak so far.
 * @param {number} pid
 * @param {"VmHWM" | "VmRSS"} field
 */
export function memory(pid, field) {
  try {
    return Math.round(Number(readFileSync(`/proc/${pid}/status`, "utf8").match(new RegExp(`${field}:\\s+(\\d+)`))?.[1] ?? 0) / 1024);
  } catch {
    return 0;
  }
}

/** @param {number} pid */
export function cpuSeconds(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ");
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

/**
 * Runs a command that must succeed, and gives its time and peak memory.
 * @param {string} command
 * @param {string[]} args
 * @param {import("../support/processes.js").Env} env
 */
export async function timed(command, args, env) {
  let peak = 0;
  /** @type {NodeJS.Timeout | undefined} */
  let watcher;
  const started = Date.now();
  const result = await run(command, args, env, (pid) => (watcher = setInterval(() => (peak = Math.max(peak, memory(pid, "VmHWM"))), 50)));
  clearInterval(watcher);
  if (result.code !== 0) throw new Error(`${args.join(" ")} exited with ${result.code}: ${result.stderr}`);
  return { started, seconds: (Date.now() - started) / 1000, peak, stdout: result.stdout };
}

/** @param {(string | number)[]} cells */
export function row(...cells) {
  console.log(`| ${cells.join(" | ")} |`);
}

/** @param {string[]} headings */
export function table(...headings) {
  console.log();
  row(...headings);
  row(...headings.map(() => "---"));
}
