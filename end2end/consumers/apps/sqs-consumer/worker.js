// Logs as the README does: an error's message, with no id, level or stack.

import { Consumer } from "sqs-consumer";

import { fulfil } from "./fulfil.js";

async function handleMessage(message) {
  await fulfil(JSON.parse(message.Body));
  return message;
}

const app = Consumer.create({ queueUrl: process.env.QUEUE_URL, handleMessage });
for (const event of ["error", "processing_error"]) app.on(event, (error) => console.error(error.message));
// ADVICE
app.start();
