// Holds Nixie's causes against the planted ones.

/** @import { Cause } from "./nixie.js" */

/**
 * @typedef {object} Score
 * @property {number} right
 * @property {number} firm Of the right ones.
 * @property {number} wrong
 * @property {number} unexplained
 * @property {number} split The most claimed causes that one true cause is spread over.
 * @property {string[]} mistakes A line for each cause that has a wrong message.
 */

const PURITY = 0.9;

/**
 * @param {string[]} faults
 * @returns {Map<string, number>}
 */
function tally(faults) {
  const counts = new Map();
  for (const fault of faults) counts.set(fault, (counts.get(fault) ?? 0) + 1);
  return counts;
}

/**
 * @param {Cause[]} causes
 * @param {Record<string, string>} truths Each dead letter's fault, by message id.
 * @param {Record<string, string>} titles Each fault's pattern.
 * @returns {Score}
 */
export function score(causes, truths, titles) {
  const listed = causes.flatMap((cause) => cause.members).sort();
  if (String(listed) !== String(Object.keys(truths).sort())) {
    throw new Error("the causes do not list each dead letter exactly once");
  }

  /** @type {Score} */
  const total = { right: 0, firm: 0, wrong: 0, unexplained: 0, split: 0, mistakes: [] };
  const appearances = [];
  for (const { title, evidence, guessed, members } of causes) {
    if (evidence === "none") {
      total.unexplained += members.length;
      continue;
    }
    const faults = [...tally(members.map((id) => truths[id]))];
    const [fault, count = 0] = faults.find(([, count]) => count / members.length >= PURITY) ?? [];
    const right = fault && new RegExp(titles[fault]).test(title) ? count : 0;
    total.right += right;
    total.firm += Math.max(0, right - guessed);
    total.wrong += members.length - right;
    appearances.push(...faults.map(([fault]) => fault));
    if (right < members.length) {
      const held = faults.map(([fault, count]) => `${count} ${fault}`).join(", ");
      total.mistakes.push(`"${title}" (${evidence}) holds ${held}`);
    }
  }
  total.split = Math.max(0, ...tally(appearances).values());
  return total;
}
