import { cpus, totalmem } from "node:os";

import { sandbox, stopAll } from "../support/processes.js";
import { bulk, scale } from "./bulk.js";
import { compare } from "./moving.js";
import { pages } from "./serving.js";
import { soak } from "./soak.js";

/** @type {(count: number) => import("./moving.js").Case[]} */
const each = (count) => [{ work: "scan", count }, { work: "redrive", count }, { work: "delete", count }];

/** @type {Record<string, (aws: import("./measure.js").Sandbox) => Promise<void>>} */
const SUITES = {
  quick: (aws) => compare(aws, each(10_000).slice(0, 2)),
  small: (aws) => compare(aws, each(1000)),
  medium: (aws) => compare(aws, each(20_000)),
  large: (aws) => compare(aws, each(100_000)),
  fifo: (aws) => compare(aws, [{ work: "redrive", count: 20_000, groups: 200 }]),
  pages,
  bulk,
  scale,
  soak,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : ["quick"];
if (!names.every((name) => name in SUITES)) throw new Error(`The suites are ${Object.keys(SUITES).join(", ")}.`);
console.log(`${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
for (const name of names) {
  try {
    await SUITES[name](await sandbox());
  } finally {
    await stopAll();
  }
}
