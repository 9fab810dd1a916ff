import assert from "node:assert/strict";

import { ROOT, account, run } from "./processes.js";

/**
 * Runs the engine's contract suite against an endpoint.
 * @param {string} endpoint
 * @param {string[]} lacks the behaviours that this emulator is known not to have
 */
export async function contract(endpoint, lacks) {
  const settings = { HOME: process.env.HOME, NIXIE_CONTRACT: "environment", NIXIE_CONTRACT_SKIP: lacks.join() };
  const args = ["-c", 'cd "$0" && cargo test --locked --test engine contract', ROOT];
  const { code, stdout, stderr } = await run("sh", args, { ...process.env, ...account(endpoint), ...settings });
  assert.equal(code, 0, stdout + stderr);
}
