"""Logs as the quick start does: each payload, and no error."""

from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext
from fulfil import fulfil

logger = Logger(service="orders")
processor = BatchProcessor(event_type=EventType.SQS)
# ADVICE


def handle_order(record: SQSRecord) -> None:
    order = record.json_body
    logger.info(order)
    fulfil(order)


@logger.inject_lambda_context
def handler(event: dict[str, Any], context: LambdaContext) -> Any:
    return process_partial_response(event, handle_order, processor, context)
