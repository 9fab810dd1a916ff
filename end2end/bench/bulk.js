// The other large jobs, each run once.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";

import { NIXIE, account } from "../support/processes.js";
import { LATENCY, row, table, timed } from "./measure.js";

/**
 * @param {import("./measure.js").Sandbox} sandbox
 * @param {string} stage
 * @param {object} request
 * @param {(nixie: (name: string, line: string) => Promise<string>) => Promise<unknown>} work
 */
async function staged({ url, control }, stage, request, work) {
  await control("reset", { seed: Date.now() });
  await control(stage, request);
  await control("faults", LATENCY);
  const env = { ...account(url), NIXIE__DURABLE_DATA_DIR: "true" };
  await work(async (name, line) => {
    const { seconds, peak, stdout } = await timed("sh", ["-c", `exec "$0" ${line}`, NIXIE], env);
    row(name, `${seconds.toFixed(1)} s`, `${peak} MB`);
    return stdout;
  });
  rmSync(/** @type {any} */ (env).HOME, { recursive: true });
}

/** @type {(count: number, bytes?: number) => object} */
const letters = (count, bytes = 1024) => ({ queue: "orders", dlq: "dlq", count, bytes });

/** @param {import("./measure.js").Sandbox} sandbox */
export async function bulk(sandbox) {
  const ledger = (queue = "orders") => sandbox.control("ledger", { queue });
  table("Command, to its exit", "Time", "Peak memory");
  await staged(sandbox, "dead-letters", letters(100_000), async (nixie) => {
    await nixie("Scan 100,000", "scan dlq");
    await nixie("Export them", "export dlq > all.jsonl");
    const ids = (await ledger("dlq")).some_ids.map((/** @type {string} */ id) => `--id ${id}`).join(" ");
    await nixie("Redrive 100 chosen from across them", `redrive dlq ${ids} --yes`);
    await nixie("Import 100,000", "import orders all.jsonl --yes --rate max");
    assert.equal((await ledger()).depth, 100_100);
  });
  await staged(sandbox, "dead-letters", letters(1000, 1 << 20), async (nixie) => {
    await nixie("Scan 1,000 of 1 MiB", "scan dlq");
    await nixie("Redrive them", "redrive dlq --all --yes --rate max");
    assert.equal((await ledger()).distinct, 1000);
  });
  await staged(sandbox, "incident", { count: 10_000 }, async (nixie) => {
    await nixie("Scan an incident of 10,000", "scan incident-dlq");
    const causes = (await nixie("Find their causes", "causes incident-dlq --json")).trim().split("\n");
    row(`…which gave ${causes.length} causes from ${(await ledger()).calls.FilterLogEvents} log calls`, "", "");
  });
}

/** @param {import("./measure.js").Sandbox} sandbox */
export async function scale(sandbox) {
  table("Command, to its exit", "Time", "Peak memory");
  for (const count of [100_000, 1_000_000]) {
    await staged(sandbox, "dead-letters", letters(count), async (nixie) => {
      await nixie(`Take custody of ${count.toLocaleString("en")}`, "custody take dlq --all --yes");
      await nixie("Redrive them from custody", "redrive dlq --from custody --all --yes --rate max");
      assert.equal((await sandbox.control("ledger", { queue: "orders" })).distinct, count);
    });
  }
  // An incident logs 24 events for each failing message.
  for (const count of [2100, 21_000]) {
    await staged(sandbox, "incident", { count }, async (nixie) => {
      await nixie(`Search about ${(count * 24).toLocaleString("en")} log events`, "invocations incident-handler --since 2h --grep ORD-400021");
    });
  }
}
