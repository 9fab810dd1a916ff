// What live updates claim, and what they leave alone.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";

import { hydrated, launch, open, see } from "./support/browser.js";
import { account, sandbox, serve, stopAll } from "./support/processes.js";

let page, noise, aws, server;
before(async () => {
  aws = await sandbox();
  for (const queue of ["first", "second"]) await deadLetter(queue, 0);
  server = await serve(account(aws.url));
  ({ page, noise } = await open(await launch(), server.url));
});
afterEach(() => assert.deepEqual(noise.splice(0), []));
after(stopAll);

const deadLetter = (queue, count) => aws.control("dead-letters", { queue, dlq: `${queue}-dlq`, count });
const state = (name) => page.locator(`.live[data-state="${name}"]`).waitFor();
const row = (text) => page.getByRole("row", { name: text });

test("the focus stays on its alert when another arrives above it", async () => {
  const overview = await page.context().newPage();
  await overview.goto("/");
  await see(overview, "No DLQ has");
  await deadLetter("first", 1);
  await page.goto("/alerts");
  await hydrated(page);
  await row("first-dlq is gaining").getByRole("button", { name: "1 day" }).focus();
  await deadLetter("second", 1);
  await row("second-dlq is gaining").waitFor();
  await page.keyboard.press("Enter");
  await row("first-dlq is gaining").getByRole("button", { name: "Lift" }).waitFor();
  assert.equal(await page.getByRole("button", { name: "Lift" }).count(), 1);
  await overview.close();
});

test("a button that an update gives another effect loses the focus", async () => {
  await page.goto("/alerts");
  await hydrated(page);
  await row("second-dlq is gaining").getByRole("button", { name: "1 h" }).focus();
  const form = { account: "default", name: "second-dlq", back: "/alerts", rule: "dlq_growing", hours: "1" };
  await page.request.post("/actions/silence", { form });
  await row("second-dlq is gaining").getByRole("button", { name: "Lift" }).waitFor();
  assert.equal(await page.locator("button:focus").count(), 0);
});

test("a server that hangs is not shown as live", async () => {
  await page.goto("/");
  await state("Live");
  process.kill(server.pid, "SIGSTOP");
  try {
    await state("Offline");
    await see(page, "Nixie is not answering");
    assert.match(await page.locator("#source").innerText(), /as of \d/);
    assert.doesNotMatch(await page.locator("#source").innerText(), /ago/);
  } finally {
    process.kill(server.pid, "SIGCONT");
  }
  await state("Live");
});

test("a page that never updates does not say that it is live", async () => {
  await page.goto("/queues/first/send");
  await hydrated(page);
  assert.equal(await page.locator(".live").innerText(), "");
});
