// Logs as the README does: each payload once it is processed, and no error.

import { BatchProcessor, EventType, processPartialResponse } from "@aws-lambda-powertools/batch";
import { Logger } from "@aws-lambda-powertools/logger";

import { fulfil } from "./fulfil.js";

const logger = new Logger({ serviceName: "orders" });
const processor = new BatchProcessor(EventType.SQS);
// ADVICE

async function handleOrder(record) {
  const item = JSON.parse(record.body);
  await fulfil(item);
  logger.info("Processed item", { item });
}

export function handler(event, context) {
  return processPartialResponse(event, handleOrder, processor, { context });
}
