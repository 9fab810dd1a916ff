// Every page, on a light desktop and a dark phone: accessible, no wider than the screen, and steady as it loads.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import axe from "axe-core";

import { hydrated, launch, open, see } from "./support/browser.js";
import { stopAll } from "./support/processes.js";
import { states } from "./support/states.js";

after(stopAll);

const layoutShift = () => window.shifted ?? 0;
const watchShifts = () => {
  const add = (list) => list.getEntries().forEach((entry) => (window.shifted = (window.shifted ?? 0) + entry.value));
  new PerformanceObserver(add).observe({ type: "layout-shift", buffered: true });
};

test("no page has a serious accessibility violation, overflows or shifts", async () => {
  const browser = await launch();
  const all = await states((await open(browser, "")).page);
  const faults = [];
  for (const [colorScheme, width] of [["light", 1440], ["dark", 390]]) {
    const { page } = await open(browser, "", { colorScheme, viewport: { width, height: 900 } });
    await page.addInitScript(watchShifts);
    for (const [name, url, ready] of all) {
      await page.goto(url);
      await see(page, ready);
      await page.reload();
      if (name !== "sign-in") await hydrated(page);
      if ((await page.evaluate(layoutShift)) > 0.01) faults.push(`${name} at ${width} shifts as it loads`);
      if ((await page.evaluate(() => document.documentElement.scrollWidth)) > width) faults.push(`${name} is wider than ${width}`);
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
      const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
      faults.push(...serious.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id} at ${nodes[0].html.slice(0, 120)}`));
    }
  }
  assert.deepEqual(faults, []);
});
