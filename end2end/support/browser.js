import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

import { onStop } from "./processes.js";

const PROGRAMS = ["chromium", "chromium-browser", "google-chrome"];
const OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];

export async function launch() {
  const candidates = (process.env.PATH ?? "").split(delimiter).flatMap((dir) => PROGRAMS.map((name) => join(dir, name)));
  const browser = await chromium.launch({ executablePath: candidates.find(existsSync), args: OFFLINE });
  onStop(() => browser.close());
  return browser;
}

/**
 * A tab, and everything that its console says.
 * @param {import("playwright-core").Browser} browser
 * @param {string} baseURL
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function open(browser, baseURL, options = {}) {
  const context = await browser.newContext({ baseURL, viewport: { width: 1440, height: 900 }, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(240_000);
  /** @type {string[]} */
  const noise = [];
  page.on("console", (message) => noise.push(message.text()));
  page.on("pageerror", (error) => noise.push(error.message));
  return { page, noise };
}

/** @param {import("playwright-core").Page} page */
export function hydrated(page) {
  return page.locator("html[data-hydrated]").waitFor();
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string | RegExp} name
 */
export function press(page, name) {
  return page.getByRole("button", { name }).first().click();
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string | RegExp} text
 */
export function see(page, text) {
  return page.getByText(text).filter({ visible: true }).first().waitFor();
}
