"""Charges for orders, whether they come from a queue or from a stream."""

import base64
from typing import Any

PRICES = {"tea": 3, "cake": 4}


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    failures = []
    for record in event["Records"]:
        if stream := record.get("kinesis"):
            identifier, item = stream["sequenceNumber"], base64.b64decode(stream["data"]).decode()
        else:
            identifier, item = record["messageId"], record["body"]
        try:
            print(f"Charged {PRICES[item]} for {item}")
        except KeyError as error:
            print(f"{identifier} failed: {error!r}")
            failures.append({"itemIdentifier": identifier})
            # A stream gives all later records again, so charging for them now would charge twice.
            if stream:
                break
    return {"batchItemFailures": failures}
