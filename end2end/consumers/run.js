// Runs the chosen consumers side by side. scripts/consumers starts this.

import { existsSync } from "node:fs";

import { NIXIE, ministack, stopAll } from "../support/processes.js";
import { install } from "./install.js";
import { failures, printTable } from "./report.js";
import { VARIANTS } from "./table.js";
import { trial } from "./trial.js";

/** @param {string} message */
function refuse(message) {
  console.error(message);
  process.exit(2);
}

const args = process.argv.slice(2);
const recording = args.includes("--record");
const names = args.filter((arg) => arg !== "--record");
const known = VARIANTS.map(({ name }) => name);
if (names.some((name) => !known.includes(name))) refuse(`Usage: scripts/consumers [--record] [NAME…]\nNames: ${known.join(" ")}`);
if (!existsSync(NIXIE)) refuse(`There is no Nixie at ${NIXIE}.`);

const chosen = VARIANTS.filter(({ name }) => names.length === 0 || names.includes(name));
const dirs = chosen.map(install);

// Workers have process groups of their own, so Ctrl-C does not reach them.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => stopAll().finally(() => process.exit(1)));

try {
  const endpoint = await ministack();
  console.error("Waiting for the dead letters, which takes about a minute");
  const trials = chosen.map((variant, index) =>
    trial(variant, { dir: dirs[index], endpoint, recording }).then(
      (result) => ({ name: variant.name, result }),
      (error) => ({ name: variant.name, error }),
    ),
  );
  const outcomes = await Promise.all(trials);
  printTable(outcomes);
  for (const failure of failures(outcomes)) {
    console.error(`Failed: ${failure}`);
    process.exitCode = 1;
  }
} finally {
  await stopAll();
}
