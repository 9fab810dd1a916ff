// The whole journey against an emulator that others wrote, with a Lambda function that really runs.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { Lambda } from "@aws-sdk/client-lambda";
import { SQS } from "@aws-sdk/client-sqs";
import { strToU8, zipSync } from "fflate";

import { launch, open, press, see } from "./support/browser.js";
import { contract } from "./support/contract.js";
import { NIXIE, account, ministack, run, serve, stopAll, until } from "./support/processes.js";

const HANDLER = `
import json

def handler(event, context):
    for record in event["Records"]:
        order = json.loads(record["body"])
        print("handling message", record["messageId"])
        if order["card"] == "expired":
            raise ValueError(f"card of order {order['order']} has expired")
        print("charged order", order["order"])
`;

let endpoint, browser;
before(async () => ([endpoint, browser] = [await ministack(), await launch()]));
after(stopAll);

async function pipeline(name) {
  const settings = { endpoint, region: "eu-west-1", credentials: { accessKeyId: "test", secretAccessKey: "test" } };
  const [sqs, lambda] = [new SQS(settings), new Lambda(settings)];
  const create = async (QueueName, Attributes) => {
    const { QueueUrl } = await sqs.createQueue({ QueueName, Attributes });
    const read = async () => (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] })).Attributes;
    const depth = () => read().then((all) => [all.ApproximateNumberOfMessages, all.ApproximateNumberOfMessagesNotVisible].map(Number));
    return { QueueUrl, arn: (await read()).QueueArn, depth };
  };
  const dlq = await create(`${name}-dlq`);
  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: dlq.arn, maxReceiveCount: 2 });
  const source = await create(name, { VisibilityTimeout: "8", RedrivePolicy });
  const code = (text) => zipSync({ "index.py": strToU8(text) });
  const Role = "arn:aws:iam::000000000000:role/test";
  await lambda.createFunction({ FunctionName: name, Runtime: "python3.12", Handler: "index.handler", Role, Code: { ZipFile: code(HANDLER) } });
  await lambda.createEventSourceMapping({ FunctionName: name, EventSourceArn: source.arn, BatchSize: 2 });
  const send = (order, card) => sqs.sendMessage({ QueueUrl: source.QueueUrl, MessageBody: JSON.stringify({ order, card }) });
  await send(1000, "fine");
  await until(async () => String(await source.depth()) === "0,0");
  for (const order of [1001, 1002, 1003, 1004]) await send(order, "expired");
  await until(async () => (await dlq.depth())[0] === 4);
  const deployFix = () => lambda.updateFunctionCode({ FunctionName: name, ZipFile: code(HANDLER.replace('"expired"', '"stolen"')) });
  return { dlq, deployFix };
}

for (const javaScriptEnabled of [true, false]) {
  test(`dead letters are found, explained, redriven and deleted, with JavaScript ${javaScriptEnabled ? "on" : "off"}`, async () => {
    const name = javaScriptEnabled ? "charge" : "bill";
    const { dlq, deployFix } = await pipeline(name);
    const nixie = await serve(account(endpoint));
    const { page, noise } = await open(browser, nixie.url, { javaScriptEnabled });
    await page.goto("/");
    await press(page, `Triage ${name}-dlq`);
    await page.getByRole("link", { name: /card of order … has expired/ }).click();
    await page.locator("#message").getByText(/card of order 100\d has expired/).first().waitFor();
    await see(page, "4 of about 4");

    await deployFix();
    for (const row of [0, 1]) await page.getByLabel("Tick this message").nth(row).check();
    await press(page, "Redrive ticked…");
    await press(page, `Redrive 2 messages to ${name}`);
    // Each load takes address space for its wasm, and a tight loop of them would use it up.
    const reload = () => page.waitForTimeout(1000).then(() => page.reload());
    await until(async () => (await reload(), (await page.locator(".tag", { hasText: "Processed" }).count()) === 2));

    await page.goto(`/functions/${name}?q=charged+order`);
    await until(async () => (await reload(), (await page.locator(".log").getByText(/charged order 100[1-4]/).count()) === 2));

    await page.goto(`/queues/${name}-dlq`);
    await press(page, "Delete…");
    await press(page, `Delete 2 messages from ${name}-dlq`);
    await see(page, "Restore these messages…");
    assert.deepEqual(await dlq.depth(), [0, 0]);
    assert.deepEqual(noise, []);
    await nixie.stop();
  });
}

test("the contract suite passes against ministack", () => contract(endpoint, ["dlq-lists-sources", "trace-header-survives"]));

test("an assumed role reaches another account, named directly or by a profile", async () => {
  // The emulator takes a key of twelve digits as an account's id.
  const other = new SQS({ endpoint, region: "eu-west-1", credentials: { accessKeyId: "222222222222", secretAccessKey: "test" } });
  await other.createQueue({ QueueName: "elsewhere" });
  const role = "arn:aws:iam::222222222222:role/nixie";
  const accounts = `[{name="own"}, {name="role", role_arn="${role}"}, {name="profile", profile="chained"}]`;
  const env = { ...account(endpoint), AWS_ENDPOINT_URL_STS: endpoint, NIXIE__ACCOUNT: accounts };
  mkdirSync(join(env.HOME, ".aws"));
  writeFileSync(join(env.HOME, ".aws/config"), `[profile chained]\nrole_arn = ${role}\ncredential_source = Environment\n`);
  const { code, stdout, stderr } = await run(NIXIE, ["queues", "--json"], env);
  assert.equal(code, 0, stderr);
  const queues = stdout.trim().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual(queues.filter(({ name }) => name === "elsewhere").map((queue) => queue.account), ["role", "profile"]);
});
