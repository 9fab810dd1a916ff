// An edit changes what was asked for and nothing else, through a real browser's forms.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { SQS } from "@aws-sdk/client-sqs";

import { launch, open, press, see } from "./support/browser.js";
import { NIXIE, account, run, sandbox, serve, stopAll, until } from "./support/processes.js";

const BODY = `{\r\n"zip":"10119",\n"count":"2",\r"note":"${"long ".repeat(200)}old"\r\n}\n`;

let aws, sqs, browser;
before(async () => {
  aws = await sandbox();
  const credentials = { accessKeyId: "test", secretAccessKey: "test" };
  sqs = new SQS({ endpoint: aws.url, region: "eu-west-1", credentials, md5: false });
  browser = await launch();
});
after(stopAll);

/** A DLQ with one message, and what next arrives in its source. */
async function deadLetter(queue) {
  await aws.control("dead-letters", { queue, dlq: `${queue}-dlq` });
  const url = async (QueueName) => (await sqs.getQueueUrl({ QueueName })).QueueUrl;
  await sqs.sendMessageBatch({ QueueUrl: await url(`${queue}-dlq`), Entries: [{ Id: "1", MessageBody: BODY }] });
  const QueueUrl = await url(queue);
  return () => until(async () => (await sqs.receiveMessage({ QueueUrl })).Messages?.[0].Body);
}

async function editPage(queue, javaScriptEnabled = true) {
  const nixie = await serve(account(aws.url));
  const { page } = await open(browser, nixie.url, { javaScriptEnabled });
  await page.goto(`/queues/${queue}-dlq`);
  await press(page, /^Scan/);
  await page.getByRole("link", { name: /10119/ }).first().click();
  await page.getByRole("link", { name: "Edit and redrive…" }).click();
  return page;
}

for (const javaScriptEnabled of [true, false]) {
  test(`a hand edit keeps each line's ending and is shown, with JavaScript ${javaScriptEnabled ? "on" : "off"}`, async () => {
    const queue = javaScriptEnabled ? "letters" : "parcels";
    const arrival = await deadLetter(queue);
    const page = await editPage(queue, javaScriptEnabled);
    const payload = page.getByLabel("Payload");
    await payload.fill((await payload.inputValue()).replace("old", "new"));
    await press(page, "Preview the redrive");
    await page.locator(".diff .added", { hasText: 'long new"' }).waitFor();
    await press(page, `1 message to ${queue}`);
    assert.equal(await arrival(), BODY.replace("old", "new"));
  });
}

test("changing one value needs its path, and keeps a string a string", async () => {
  const arrival = await deadLetter("cards");
  const page = await editPage("cards");
  await page.getByLabel("Path").fill(" ");
  await press(page, "Preview with this change");
  await see(page, "The edit has no path.");
  await page.goBack();
  await page.getByLabel("Path").fill("$.zip");
  await page.getByLabel("New value").fill("90210");
  await press(page, "Preview with this change");
  await press(page, "1 message to cards");
  assert.equal(await arrival(), BODY.replace("10119", "90210"));
});

test("on the command line, := changes a value's type", async () => {
  const arrival = await deadLetter("boxes");
  const args = ["redrive", "boxes-dlq", "--all", "--set", "$.zip=90210", "--set", "$.count:=2", "--yes"];
  const { code, stderr } = await run(NIXIE, args, account(aws.url));
  assert.equal(code, 0, stderr);
  assert.equal(await arrival(), BODY.replace("10119", "90210").replace('"2"', "2"));
});

test("the preview of a send shows its first bodies as text", async () => {
  await deadLetter("notes");
  const nixie = await serve(account(aws.url));
  const { page } = await open(browser, nixie.url);
  await page.goto("/queues/notes/send");
  await page.getByLabel("Body").fill("<b>one</b>\ntwo\nthree\nfour");
  await page.getByLabel("Send each line").check();
  await press(page, "Preview the send");
  await see(page, "The body of message 3");
  assert.deepEqual(await page.locator("main pre").allTextContents(), ["<b>one</b>", "two", "three"]);
});
