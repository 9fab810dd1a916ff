// A replayed event meets the models that typed handlers parse it with, in a function that really runs.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { Lambda } from "@aws-sdk/client-lambda";
import { SQS } from "@aws-sdk/client-sqs";
import { strToU8, zipSync } from "fflate";

import { NIXIE, TOOLS, account, ministack, run, stopAll, until } from "./support/processes.js";

const handler = (packages) => `
import hashlib
import sys

sys.path.insert(0, ${JSON.stringify(packages)})
from aws_lambda_powertools.utilities.parser.models import SnsModel, SqsModel

def sqs(event, context):
    [record] = SqsModel.model_validate(event).Records
    assert record.md5OfBody == hashlib.md5(record.body.encode()).hexdigest()
    assert record.messageAttributes["picture"].binaryValue == "AP8="

def sns(event, context):
    [record] = SnsModel.model_validate(event).Records
    assert record.Sns.Message == "żółw"
    assert record.EventSubscriptionArn.startswith(record.Sns.TopicArn + ":")
`;

let endpoint, sqs, lambda;
before(async () => {
  endpoint = await ministack();
  const settings = { endpoint, region: "eu-west-1", credentials: { accessKeyId: "test", secretAccessKey: "test" } };
  [sqs, lambda] = [new SQS(settings), new Lambda(settings)];
});
after(stopAll);

async function deploy(name) {
  const python = join(TOOLS, "aws-lambda-powertools/bin/python");
  const { stdout } = await run(python, ["-c", "import site; print(site.getsitepackages()[0])"], account(endpoint));
  const { FunctionArn } = await lambda.createFunction({
    FunctionName: name,
    Runtime: "python3.12",
    Handler: `index.${name}`,
    Timeout: 120,
    Role: "arn:aws:iam::000000000000:role/test",
    Code: { ZipFile: zipSync({ "index.py": strToU8(handler(stdout.trim())) }) },
  });
  return FunctionArn;
}

async function createQueue(QueueName, Attributes) {
  const { QueueUrl } = await sqs.createQueue({ QueueName, Attributes });
  const read = async () => (await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] })).Attributes;
  return { QueueUrl, read };
}

async function replay(queue, functionArn) {
  const args = ["redrive", queue, "--all", "--to", functionArn, "--yes", "--json"];
  const { stdout, stderr } = await run(NIXIE, args, account(endpoint));
  const { done, failed } = JSON.parse(stdout);
  return { counts: { done, failed }, stderr };
}

test("Powertools' SqsModel accepts a queue's dead letter", async () => {
  const dlq = await createQueue("typed-dlq");
  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: (await dlq.read()).QueueArn, maxReceiveCount: 1 });
  const { QueueUrl } = await createQueue("typed", { VisibilityTimeout: "0", RedrivePolicy });
  const MessageAttributes = {
    tenant: { DataType: "String", StringValue: "acme" },
    picture: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255) },
  };
  await sqs.sendMessage({ QueueUrl, MessageBody: "żółw", MessageAttributes });
  await until(async () => {
    await sqs.receiveMessage({ QueueUrl });
    return (await dlq.read()).ApproximateNumberOfMessages === "1";
  });
  const { counts, stderr } = await replay("typed-dlq", await deploy("sqs"));
  assert.deepEqual(counts, { done: 1, failed: 0 }, stderr);
});

test("Powertools' SnsModel accepts a subscription's dead letter, and nothing else", async () => {
  const { QueueUrl } = await createQueue("notices-dlq");
  const TopicArn = "arn:aws:sns:eu-west-1:000000000000:paid";
  const bare = { Type: "Notification", MessageId: "1", TopicArn, Message: "żółw", Timestamp: "2026-01-02T03:04:05.678Z" };
  const full = {
    ...bare,
    SigningCertURL: "https://sns.eu-west-1.amazonaws.com/cert.pem",
    UnsubscribeURL: `https://sns.eu-west-1.amazonaws.com/?Action=Unsubscribe&SubscriptionArn=${TopicArn}:7`,
    MessageAttributes: { tenant: { Type: "String", Value: "acme" } },
  };
  for (const body of [bare, full, { not: "a notification" }]) await sqs.sendMessage({ QueueUrl, MessageBody: JSON.stringify(body) });
  const { counts, stderr } = await replay("notices-dlq", await deploy("sns"));
  assert.deepEqual(counts, { done: 2, failed: 1 }, stderr);
});
