// The loop that the fastest published DLQ tool runs: receive ten, send the batch, delete the batch. It keeps no journal.
// Usage: baseline.js scan|redrive|delete LOOPS DLQ_URL SOURCE_URL

import { Agent } from "node:http";

import { SQS } from "@aws-sdk/client-sqs";
import { NodeHttpHandler } from "@smithy/node-http-handler";

/** @typedef {import("@aws-sdk/client-sqs").Message} Message */

const [work, loops, dlq, source] = process.argv.slice(2);
const httpAgent = new Agent({ keepAlive: true, maxSockets: Infinity });
// The sandbox sends no checksums, and Nixie's SDK checks none.
const sqs = new SQS({ md5: false, requestHandler: new NodeHttpHandler({ httpAgent }) });
/** @type {Message[][]} */
const held = [];

/** @param {Message[]} messages */
const handles = (messages) => messages.map(({ ReceiptHandle }, at) => ({ Id: String(at), ReceiptHandle, VisibilityTimeout: 0 }));

/**
 * @param {Message[]} messages
 * @returns {Promise<Message[]>} those that were sent
 */
async function send(messages) {
  const Entries = messages.map((message, at) => ({
    Id: String(at),
    MessageBody: message.Body,
    MessageAttributes: message.MessageAttributes,
    MessageGroupId: message.Attributes?.MessageGroupId,
    MessageDeduplicationId: source.endsWith(".fifo") ? message.MessageId : undefined,
  }));
  const { Successful = [] } = await sqs.sendMessageBatch({ QueueUrl: source, Entries });
  return Successful.map(({ Id }) => messages[Number(Id)]);
}

/**
 * One message of each group at a time, so that a failed entry is never overtaken.
 * @param {Message[]} messages
 */
async function sendInOrder(messages) {
  /** @type {(message: Message) => string | undefined} */
  const group = (message) => message.Attributes?.MessageGroupId;
  /** @type {Message[]} */
  const sent = [];
  for (let rest = messages; rest.length > 0; ) {
    const heads = rest.filter((message, at) => rest.findIndex((other) => group(other) === group(message)) === at);
    const done = await send(heads);
    sent.push(...done);
    rest = rest.filter((message) => !heads.includes(message) && done.some((head) => group(head) === group(message)));
  }
  return sent;
}

async function loop() {
  for (let empty = 0; empty < 2; ) {
    const { Messages = [] } = await sqs.receiveMessage({
      QueueUrl: dlq,
      MaxNumberOfMessages: 10,
      WaitTimeSeconds: 1,
      VisibilityTimeout: 600,
      MessageAttributeNames: ["All"],
      MessageSystemAttributeNames: ["All"],
    });
    empty = Messages.length > 0 ? 0 : empty + 1;
    if (Messages.length === 0) continue;
    if (work === "scan") {
      held.push(Messages);
      continue;
    }
    const done = work === "delete" ? Messages : await (source.endsWith(".fifo") ? sendInOrder : send)(Messages);
    if (done.length > 0) await sqs.deleteMessageBatch({ QueueUrl: dlq, Entries: handles(done) });
  }
}

async function release() {
  for (let batch; (batch = held.pop()); ) await sqs.changeMessageVisibilityBatch({ QueueUrl: dlq, Entries: handles(batch) });
}

for (const step of [loop, release]) await Promise.all(Array.from({ length: Number(loops) }, step));
sqs.destroy();
