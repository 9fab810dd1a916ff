// Nixie, through its command line only.

import { NIXIE, account, run } from "../support/processes.js";

/**
 * @typedef {object} Cause
 * @property {string} title
 * @property {string} evidence
 * @property {number} guessed How many of its messages have no firm evidence.
 * @property {string[]} members Their ids.
 */

/** @param {string} endpoint */
export function nixieFor(endpoint) {
  const env = account(endpoint);

  /** @param {string[]} args */
  async function nixie(...args) {
    const { code, stdout, stderr } = await run(NIXIE, args, env);
    if (code !== 0) throw new Error(`nixie ${args.join(" ")} exited with ${code}: ${stderr}`);
    return stdout;
  }

  /** @param {string[]} args */
  async function records(...args) {
    const lines = (await nixie(...args, "--json")).split("\n");
    return lines.filter(Boolean).map((line) => JSON.parse(line));
  }

  /**
   * @param {string} dlq
   * @returns {Promise<Cause[]>}
   */
  async function causes(dlq) {
    const found = [];
    for (const { id, title, evidence, count, guessed } of await records("causes", dlq)) {
      const messages = await records("messages", dlq, "--where", `cause:${id}`);
      const members = messages.map((message) => message.id);
      found.push({ title, evidence, members, guessed: guessed ?? (evidence === "likely" ? count : 0) });
    }
    return found;
  }

  /** @param {string} dlq */
  const redrive = (dlq) => nixie("redrive", dlq, "--all", "--yes");

  return { causes, redrive };
}
