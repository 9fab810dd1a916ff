"""One message after another, with loguru's defaults. Logs the order's id, and never the message's."""

import json
import os

import boto3
from fulfil import fulfil
from loguru import logger

QUEUE_URL = os.environ["QUEUE_URL"]
# Far more than a trial needs, so that a stray worker ends by itself.
MAX_POLLS = 500

sqs = boto3.client("sqs", region_name=os.environ["AWS_REGION"])


def main() -> None:
    logger.info("Worker started")
    for _ in range(MAX_POLLS):
        response = sqs.receive_message(
            QueueUrl=QUEUE_URL, MaxNumberOfMessages=10, WaitTimeSeconds=5
        )
        for message in response.get("Messages", []):
            try:
                order = json.loads(message["Body"])
                logger.info("Processing order {}", order["order_id"])
                fulfil(order)
            except Exception:  # noqa: BLE001 (ruff does not know that loguru logs it)
                logger.exception("Failed")
                # ADVICE
            else:
                sqs.delete_message(
                    QueueUrl=QUEUE_URL, ReceiptHandle=message["ReceiptHandle"]
                )


if __name__ == "__main__":
    main()
