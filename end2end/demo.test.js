// An operator's journeys through the demo.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, afterEach, before, test } from "node:test";

import { hydrated, launch, open, press, see } from "./support/browser.js";
import { demo, stopAll, until } from "./support/processes.js";

let page, noise;
before(async () => {
  const options = { timezoneId: "Asia/Kolkata", permissions: ["clipboard-read", "clipboard-write"] };
  ({ page, noise } = await open(await launch(), (await demo()).url, options));
});
afterEach(() => assert.deepEqual(noise.splice(0), []));
after(stopAll);

const cause = (name) => page.locator(".causes").getByRole("link", { name }).click();
const more = (within) => page.locator(within).getByText("More", { exact: true }).click();
const figure = (name) => page.locator(".figure", { hasText: name }).first().locator("b");

test("two clicks reach the top cause's stack trace, a third its preview, and a sample that passes lets the rest follow", async () => {
  await page.goto("/");
  await press(page, "Triage orders-dlq");
  await page.locator(".causes li a").first().click();
  await page.locator(".trace").getByText(/GatewayTimeout[^]*Traceback/).waitFor();
  await press(page, /^Redrive all \d+…/);
  await page.getByLabel("Rate").selectOption("max");
  await page.getByLabel(/go on unasked/).check();
  await press(page, "Try 5 first");
  await page.locator(".head").getByText("Done", { exact: true }).waitFor();
  assert.ok(Number(await figure("Done").innerText()) > 700);
});

test("a sample of an unfixed cause comes back and stops the job, and an edit repairs it", async () => {
  await page.goto("/queues/orders-dlq");
  await cause("KeyError: 'tax'");
  await page.waitForURL(/cause=/);
  await page.locator(".causes li.open").waitFor();
  const list = page.url().replace(/&m=.*/, "");
  await press(page, /^Redrive all/);
  await press(page, "Try 5 first");
  await see(page, /came back, so the rest were not sent/);
  await see(page, "Failed as before: KeyError: 'tax'");

  await page.goto(list);
  await press(page, /^Redrive all/);
  await see(page, /came back after an earlier redrive/);
  await page.getByText("Change the destination, or edit them all").click();
  await page.getByLabel("Path").fill("$.total.tax");
  await page.getByLabel("New value").fill("0");
  await press(page, "Preview again");
  await page.locator(".diff .added").getByText('"tax": 0').first().waitFor();
  await press(page, "Try 5 first");
  await see(page, "All 5 tried were processed.");
  await press(page, "Stop the job");
});

test("a value filters, a path becomes a column and a breakdown, and a mistake is pointed at", async () => {
  await page.goto("/queues/orders-dlq?q=-$.total.tax");
  await hydrated(page);
  const tenant = page.locator(".leaf", { hasText: '"tenant"' });
  await tenant.getByText("column").click();
  await page.getByLabel("Remove the column $.tenant").waitFor();
  await tenant.getByText("breakdown").click();
  await page.locator(".causes li", { hasText: /acme.*9\d%/ }).waitFor();
  await page.locator(".leaf", { hasText: '"order"' }).locator(".literal").click();
  await see(page, /^1 message of/);
  await page.getByLabel("Search the messages").last().fill("age>soon");
  await see(page, /mistake at character 1/);
  assert.match(page.url(), /col=.*by=|by=.*col=/);
});

test("the keyboard moves, ticks and previews, and a deleted message is restored", async () => {
  await page.goto("/queues/orders-dlq");
  await hydrated(page);
  await page.keyboard.press("j");
  await page.locator(".list tbody tr:nth-child(2).current").waitFor();
  await page.keyboard.press("x");
  await see(page, "Paused");
  await page.keyboard.press("?");
  await see(page, "Keyboard shortcuts");
  await page.keyboard.press("Escape");
  await page.keyboard.press("d");
  await press(page, "Delete 1 message from orders-dlq");
  await press(page, "Restore these messages…");
  await press(page, "Restore 1 message to orders-dlq");
  await page.locator(".head").getByText("Done", { exact: true }).waitFor();
});

test("a note greets the next person, and the summary is copied", async () => {
  await page.goto("/queues/orders-dlq");
  await cause("Timed out");
  await page.getByText("Leave a note").click();
  await page.getByLabel("Note").fill("large orders need more time");
  await press(page, "Save");
  await see(page, "large orders need more time");
  await hydrated(page);
  await press(page, "Copy summary");
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /× `Timed out`.*large orders need more time/);
});

test("a time is typed as the list shows it, and Enter in a copy box previews a copy", async () => {
  await page.goto("/queues/orders-dlq");
  await hydrated(page);
  const shown = page.locator(".list tbody time").first();
  const local = new Date(Date.parse(await shown.getAttribute("datetime")) + 330 * 60_000).toISOString();
  await page.getByRole("searchbox", { name: "Search the messages" }).fill(`sent=${local.slice(0, 10)} ${(await shown.innerText()).slice(-8, -3)}`);
  await see(page, "Times in this search are in UTC+05:30");
  const list = page.url();
  for (const scope of ["all", "ticked"]) {
    await page.goto(list);
    if (scope === "ticked") await page.locator(".tick").first().check();
    await more(`.actions.${scope}`);
    await page.locator(`[name=to_${scope}]`).fill("emails");
    await page.keyboard.press("Enter");
    await page.getByRole("button", { name: /^Copy \d+ messages? to emails/ }).waitFor();
  }
});

test("one order is found across DLQs, corrected by hand and resent", async () => {
  await page.goto("/search?q=RFD-66003");
  await press(page, "Scan them");
  await page.getByRole("link", { name: /refund RFD-66003/ }).click();
  await see(page, /LedgerLocked: ledger/);
  await page.getByRole("link", { name: "Edit and redrive…" }).click();
  const payload = page.getByLabel("Payload");
  await payload.fill((await payload.inputValue()).replace(/"amount":\d+/, '"amount":1'));
  await press(page, "Preview the redrive");
  await see(page, /invoked with the original event/);
  await press(page, "Redrive 1 message to issue-refund");
  await page.locator("td").getByText("Processed").waitFor();
});

test("a deep FIFO group is shown as partial, and custody reaches all of it", async () => {
  await page.goto("/");
  await press(page, "Triage shipments-dlq.fifo");
  await see(page, /at most the first ten of each group/);
  await press(page, "Take custody of them all…");
  await see(page, /silences CloudWatch alarms/);
  await press(page, /^Take custody of about/);
  await page.locator(".head").getByText("Done", { exact: true }).waitFor();
  const taken = await figure("Done").innerText();
  await page.goto("/queues/shipments-dlq.fifo?in=custody");
  await see(page, /carrier account … is suspended/);
  await press(page, `Redrive all ${taken}…`);
  await press(page, `Redrive ${taken} messages to shipments.fifo`);
  await page.locator(".head").getByText("Done", { exact: true }).waitFor();
});

test("a container worker's multi-line trace explains its dead letters", async () => {
  await page.goto("/");
  await press(page, "Triage thumbnails-dlq");
  await cause(/UnidentifiedImageError/);
  await page.locator(".trace").getByText(/worker\.py/).waitFor();
});

test("a hostile body stays text through send, export, import and edit", async () => {
  const hostile = "</textarea></title><script>console.log('ran')</script><img src=x>";
  await page.goto("/queues/emails-dlq/send");
  await page.getByLabel("Body").fill(hostile);
  await page.getByLabel("Attribute name").first().fill("from");
  await page.getByLabel("Attribute value").first().fill(hostile);
  await press(page, "Preview the send");
  await press(page, "Send 1 message to emails-dlq");
  await page.locator(".head").getByText("Done", { exact: true }).waitFor();
  await page.goto("/queues/emails-dlq");
  await press(page, /^Scan/);
  await page.getByLabel("Tick this message").check();
  await more(".actions.ticked");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export as CSV")]);
  assert.ok(readFileSync(await download.path(), "utf8").includes(hostile));

  await page.getByRole("link", { name: "Edit and redrive…" }).click();
  assert.equal(await page.getByLabel("Payload").inputValue(), hostile);
  await page.goto("/queues/emails/send");
  await page.getByLabel("File").setInputFiles(await download.path());
  await press(page, "Preview the import");
  await see(page, "The file was read as CSV separated by commas.");
});

test("a growing backlog is explained, and its trigger is paused with a banner", async () => {
  await page.goto("/?q=team=fulfilment+emails");
  await see(page, "backlog growing; consumer throttled");
  await page.getByRole("link", { name: "Open emails" }).click();
  await page.getByRole("img", { name: /Messages: the peak is/ }).waitFor();
  await press(page, "Pause…");
  await press(page, "Pause the trigger on emails");
  await see(page, /Before this, the trigger/);
  await page.goto("/queues/emails");
  await see(page, /is paused by .* was enabled.* start to expire in/);
  await more(".head");
  await press(page, "Acknowledge until it grows");
  await page.getByRole("link", { name: "Messages" }).click();
  await see(page, /can push healthy messages into emails-dlq/);
});

test("the overview updates without a reload, and times switch zone", async () => {
  await page.goto("/");
  await hydrated(page);
  const waiting = page.locator("tr", { has: page.getByRole("link", { name: "emails", exact: true }) }).locator(".n").first();
  const first = await waiting.innerText();
  await until(async () => (await waiting.innerText()) !== first);
  await page.goto("/jobs");
  await hydrated(page);
  const local = await page.locator("time").first().innerText();
  await press(page, "Local +5:30");
  assert.notEqual(await page.locator("time").first().innerText(), local);
  await press(page, "UTC");
});

test("functions, the map, checks, alerts and status each show the shop", async () => {
  await page.goto("/");
  await hydrated(page);
  await page.keyboard.press("g");
  await page.keyboard.type("book-car\n");
  await see(page, /wait about .* for a cold start/);
  await page.getByRole("link", { name: "1 day" }).click();
  await press(page, "Ask Logs Insights");
  await see(page, /KiB scanned/);
  await page.goto("/functions/charge-order?range=300");
  const newest = () => page.locator(".invocations details").first().getAttribute("id");
  const first = await newest();
  await until(async () => (await newest()) !== first);

  await page.goto("/map");
  await page.getByRole("link", { name: /^loyalty-dlq.*DLQ, 5 dead/ }).click();
  await page.getByRole("heading", { name: "loyalty-dlq" }).waitFor();
  await page.goto("/checks?q=visibility-timeout");
  await page.getByText("Mute", { exact: true }).click();
  await page.getByLabel("Reason").fill("bookings are idempotent");
  await press(page, "Mute it");
  await see(page, /Muted by .*bookings are idempotent/);
  await page.goto("/alerts");
  await press(page, "1 h");
  await see(page, /for (59|60) min/);
  await page.goto("/status");
  await see(page, "A month costs about");
});
