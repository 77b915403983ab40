"""Charges orders from a queue. An order that fails goes back alone, without the rest of its batch."""

import json
import logging
import os
from typing import Any

logger = logging.getLogger(__name__)
logger.setLevel(logging.INFO)

DOLLARS_PER_UNIT: dict[str, float] = json.loads(os.environ["RATES"])


def charge(order: dict[str, Any]) -> None:
    logger.info("Processing order %d", order["number"])
    dollars = order["amount"] * DOLLARS_PER_UNIT[order["currency"]]
    logger.info("Charged order %d: $%.2f", order["number"], dollars)


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    failures = []
    for record in event["Records"]:
        try:
            charge(json.loads(record["body"]))
        except Exception:
            logger.exception("Message %s failed", record["messageId"])
            failures.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": failures}
