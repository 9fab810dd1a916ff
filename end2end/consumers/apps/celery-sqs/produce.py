"""Sends each line of standard input as a task, so that the envelope is Celery's own."""

import json
import sys

from tasks import fulfil_order

# By default the origin is this machine's name, where a recording cannot scrub it.
HEADERS = {"origin": "gen1@ip-10-0-1-10"}

print("ready", flush=True)
for line in sys.stdin:
    fulfil_order.apply_async([json.loads(line)], headers=HEADERS)
