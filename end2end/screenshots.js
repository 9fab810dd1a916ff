// With no argument, regenerates the docs' screenshots. Given a directory, shoots every page and state into it.

import { join } from "node:path";

import { launch, open, see } from "./support/browser.js";
import { ROOT, stopAll } from "./support/processes.js";
import { states } from "./support/states.js";

const everything = process.argv[2];
/** @type {["light" | "dark", number][]} */
const looks = everything ? [["light", 1440], ["dark", 1440], ["light", 390], ["dark", 390]] : [["light", 1440]];
try {
  const browser = await launch();
  const all = await states((await open(browser, "")).page);
  for (const [colorScheme, width] of looks) {
    const { page } = await open(browser, "", { colorScheme, viewport: { width, height: 860 } });
    for (const [name, url, ready] of all.filter(([name]) => everything || ["overview", "triage"].includes(name))) {
      await page.goto(url);
      await see(page, ready);
      await page.waitForTimeout(300);
      await page.screenshot({ path: everything ? join(everything, `${name}-${colorScheme}-${width}.png`) : join(ROOT, "docs/images", `${name}.png`) });
    }
  }
} finally {
  await stopAll();
}
