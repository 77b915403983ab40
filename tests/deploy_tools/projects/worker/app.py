import os

import boto3

sqs = boto3.client("sqs")


def handler(event, context):
    for record in event.get("Records", []):
        print("working on", record["body"])
        sqs.send_message(QueueUrl=os.environ["DONE"], MessageBody=f"first {record['body']}")
    return "invoked"
