// A consumer's queue and DLQ.

import { SQS } from "@aws-sdk/client-sqs";

/** @typedef {Awaited<ReturnType<typeof createQueue>>} Queue */

export const VISIBILITY_S = 10;
export const MAX_RECEIVE_COUNT = 3;

/** @param {string} endpoint */
export function clientSettings(endpoint) {
  return { endpoint, region: "eu-west-1", credentials: { accessKeyId: "test", secretAccessKey: "test" } };
}

/**
 * @param {SQS} sqs
 * @param {string} name
 * @param {Omit<import("@aws-sdk/client-sqs").CreateQueueRequest, "QueueName">} [settings]
 */
async function createQueue(sqs, name, settings) {
  const { QueueUrl = "" } = await sqs.createQueue({ QueueName: name, ...settings });

  async function attributes() {
    const { Attributes = {} } = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] });
    return Attributes;
  }

  /** Visible or in flight. */
  async function depth() {
    const all = await attributes();
    return Number(all.ApproximateNumberOfMessages) + Number(all.ApproximateNumberOfMessagesNotVisible);
  }

  /** @param {string} body */
  async function send(body) {
    await sqs.sendMessage({ QueueUrl, MessageBody: body });
  }

  /** Reads every message, and leaves them all visible. */
  async function peek() {
    const messages = [];
    for (let rounds = await depth(); rounds > 0; rounds--) {
      const { Messages = [] } = await sqs.receiveMessage({
        QueueUrl,
        MaxNumberOfMessages: 10,
        VisibilityTimeout: 120,
        MessageSystemAttributeNames: ["All"],
        MessageAttributeNames: ["All"],
      });
      if (Messages.length === 0) break;
      messages.push(...Messages);
    }
    for (const { ReceiptHandle } of messages) {
      await sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 });
    }
    return messages;
  }

  return { name, url: QueueUrl, arn: (await attributes()).QueueArn, depth, send, peek };
}

/**
 * @param {string} endpoint
 * @param {string} name
 * @param {Record<string, string>} tags
 */
export async function createQueues(endpoint, name, tags) {
  const sqs = new SQS(clientSettings(endpoint));
  const dlq = await createQueue(sqs, `${name}-dlq`);
  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: dlq.arn, maxReceiveCount: MAX_RECEIVE_COUNT });
  const Attributes = { VisibilityTimeout: String(VISIBILITY_S), RedrivePolicy };
  return { source: await createQueue(sqs, name, { Attributes, tags }), dlq };
}
