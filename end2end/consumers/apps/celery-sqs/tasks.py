"""A worker that leaves a failed task on the queue, so that SQS dead-letters it."""

import os
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from fulfil import fulfil

ENDPOINT = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc

app = Celery("tasks", broker=f"sqs://{ENDPOINT}")
app.conf.update(
    task_acks_late=True,
    task_acks_on_failure_or_timeout=False,
    task_default_queue="orders",
    worker_enable_remote_control=False,
    broker_transport_options={
        "region": os.environ["AWS_REGION"],
        "is_secure": False,
        "predefined_queues": {"orders": {"url": os.environ["QUEUE_URL"]}},
    },
)


@app.task
def fulfil_order(order: dict[str, Any]) -> None:
    fulfil(order)
