// The table of results, and the verdict.

/** @import { Result } from "./trial.js" */
/** @typedef {{name: string, result?: Result, error?: unknown}} Outcome */

const MOST_WRONG = 0.02;
const COUNTS = /** @type {const} */ (["dead", "right", "firm", "wrong", "unexplained", "split", "processed"]);

/** @param {Outcome[]} outcomes */
export function printTable(outcomes) {
  const width = Math.max("consumer".length, ...outcomes.map(({ name }) => name.length));
  console.log(["consumer".padEnd(width), ...COUNTS].join("  "));
  for (const { name, result } of outcomes) {
    const cells = COUNTS.map((count) => String(result?.[count] ?? "-").padStart(count.length));
    console.log([name.padEnd(width), ...cells].join("  "));
  }
  for (const { name, result } of outcomes) {
    for (const mistake of result?.mistakes ?? []) console.log(`${name}: ${mistake}`);
  }
}

/**
 * Why the run fails, if it does.
 * @param {Outcome[]} outcomes
 */
export function failures(outcomes) {
  const found = [];
  let [wrong, dead] = [0, 0];
  for (const { name, result, error } of outcomes) {
    if (!result) {
      found.push(`${name}: ${error}`);
      continue;
    }
    if (result.processed < result.dead) found.push(`${name}: ${result.dead - result.processed} redriven messages were not processed`);
    if (!result.drained) found.push(`${name}: the queues are not empty after the redrive`);
    wrong += result.wrong;
    dead += result.dead;
  }
  if (wrong > dead * MOST_WRONG) found.push(`${wrong} of ${dead} dead letters have a wrong cause, which is over ${MOST_WRONG * 100}%`);
  return found;
}
