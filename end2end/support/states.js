// Every page and state, for the accessibility test and the screenshots.

import { SQS } from "@aws-sdk/client-sqs";

import { press, see } from "./browser.js";
import { account, demo, NIXIE, run, sandbox, scratch, serve, until } from "./processes.js";

/**
 * Sets the states up, and gives each one's name, URL and a text that shows it is ready.
 * @param {import("playwright-core").Page} page
 * @returns {Promise<[string, string, string | RegExp][]>}
 */
export async function states(page) {
  const [shop, odd, denied] = [(await demo()).url, await sandbox(), await sandbox()];
  const long = `${"a-very-long-queue-name-".repeat(4).slice(0, 76)}-dlq`;
  await odd.control("dead-letters", { queue: "large", dlq: long, count: 2, bytes: 1 << 20 });
  await odd.control("dead-letters", { queue: "huge", dlq: "huge-dlq", count: 15_000, bytes: 100 });
  await odd.control("dead-letters", { queue: "gone", dlq: "gone-dlq", count: 3, bytes: 100 });
  const sqs = new SQS({ endpoint: odd.url, region: "eu-west-1", credentials: { accessKeyId: "test", secretAccessKey: "test" } });
  await sqs.createQueue({ QueueName: "empty-dlq" });
  const store = { ...account(odd.url), NIXIE_DATA_DIR: scratch(), NIXIE__DURABLE_DATA_DIR: "true" };
  await run(NIXIE, ["custody", "take", "gone-dlq", "--all", "--yes"], store);
  await sqs.deleteQueue({ QueueUrl: (await sqs.getQueueUrl({ QueueName: "gone-dlq" })).QueueUrl });
  await denied.control("faults", { errors: { "*": "AccessDenied" } });
  const [edge, refused] = [(await serve(store)).url, (await serve(account(denied.url))).url];
  const locked = (await serve({ ...account(odd.url), NIXIE__SIGN_IN__TOKENS: "true" })).url;
  const scans = [[shop, "orders-dlq"], [shop, "shipments-dlq.fifo"], [shop, "invoices-dlq"], [edge, long], [edge, "empty-dlq"]];
  await Promise.all(scans.map(([url, queue]) => until(async () => (await fetch(`${url}/api/v1/queues/${queue}/scans`, { method: "POST" })).ok)));

  const triage = `${shop}/queues/orders-dlq`;
  const [top, , third] = (await (await fetch(`${shop}/api/v1/queues/orders-dlq/causes`)).json()).items;
  await page.goto(`${triage}?cause=${third.id}`);
  await press(page, "Delete…");
  await press(page, /^Delete \d+/);
  await see(page, "Restore these messages…");
  const job = page.url();
  await page.goto(`${triage}?cause=${top.id}`);
  await press(page, /^Redrive all/);
  await see(page, "Nothing has changed yet");
  return [
    ["overview", shop, "Needs attention"],
    ["triage", `${triage}?cause=${top.id}`, "Traceback"],
    ["no-match", `${triage}?q=nobody`, /No message matches|No match, but/],
    ["mistake", `${triage}?q=age>2`, "mistake at"],
    ["archive", `${triage}?in=archive`, "Restore all"],
    ["partial", `${shop}/queues/shipments-dlq.fifo`, /carrier account/],
    ["batch", `${shop}/queues/invoices-dlq`, "logged"],
    ["edit", `${triage}/edit?m=${top.example}`, "Edit it by hand"],
    ["send", `${triage}/send`, "Import a file"],
    ["preview", page.url(), "Try 5 first"],
    ["job", job, "Results"],
    ["jobs", `${shop}/jobs`, "Who did what"],
    ["audit", `${shop}/audit`, "Who did what"],
    ["queue", `${shop}/queues/orders`, "Settings"],
    ["functions", `${shop}/functions`, "charge-order"],
    ["function", `${shop}/functions/charge-order`, "Mean init"],
    ["worker", `${shop}/functions/worker?group=/ecs/thumbnailer`, "processing message"],
    ["map", `${shop}/map`, "order-placed"],
    ["checks", `${shop}/checks`, "reserved concurrency"],
    ["alerts", `${shop}/alerts`, "Rules"],
    ["status", `${shop}/status`, "Calls to AWS"],
    ["search", `${shop}/search?q=acme`, /messages in orders-dlq/],
    ["long-names", edge, "Needs attention"],
    ["large-body", `${edge}/queues/${long}`, "Open the whole body"],
    ["huge", `${edge}/queues/huge-dlq`, "Scan a sample"],
    ["empty", `${edge}/queues/empty-dlq`, "No messages"],
    ["deleted", `${edge}/queues/gone-dlq`, "Taken into custody"],
    ["not-found", `${edge}/queues/absent`, "Not found"],
    ["denied", refused, "AWS denied"],
    ["sign-in", `${locked}/sign-in`, "Sign in to Nixie"],
  ];
}
