"""One handler takes orders over HTTP, and the other charges them and announces that on a bus."""

import json
import os
from typing import Any

import boto3

PRICES = {"tea": 4, "cake": 6}

sqs, events = boto3.client("sqs"), boto3.client("events")


def accept(event: dict[str, Any], context: Any) -> dict[str, Any]:
    item = event.get("queryStringParameters", {}).get("item")
    if event["requestContext"]["http"]["method"] != "POST" or not item:
        return {"statusCode": 400, "body": "POST to ?item=tea\n"}
    sqs.send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=json.dumps({"item": item}))
    return {"statusCode": 202, "body": context.aws_request_id}


def charge(event: dict[str, Any], context: object) -> None:
    [record] = event["Records"]
    order = json.loads(record["body"])
    paid = json.dumps({**order, "price": PRICES[order["item"]]})
    entry = {"EventBusName": os.environ["BUS"], "Source": "shop", "DetailType": "OrderPaid", "Detail": paid}
    if events.put_events(Entries=[entry])["FailedEntryCount"]:
        raise RuntimeError("The bus has not taken the event.")
