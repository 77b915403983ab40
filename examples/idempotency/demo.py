"""Runs the consumers against a server that simulates real SQS. With one seed, it always prints the same."""

from __future__ import annotations

import subprocess
import sys
from collections import Counter
from typing import Any

from consumers import IdempotentTill, NaiveTill, count, drain, drain_naively

from yukue import Server

ORDERS = 100
SEED = sys.argv[1] if len(sys.argv) > 1 else "1"


def new_orders(server: Server) -> tuple[Any, str]:
    """After a reset, the same calls meet the same anomalies."""
    server.reset()
    sqs = server.client("sqs")
    url = sqs.create_queue(QueueName="orders")["QueueUrl"]
    for number in range(ORDERS):
        sqs.send_message(QueueUrl=url, MessageBody=f"order-{number}")
    return sqs, url


def charge(server: Server, name: str, till: NaiveTill) -> None:
    sqs, url = new_orders(server)
    drain(sqs, url, till.charge, sleep=server.advance)
    twice = sorted(order for order, times in Counter(till.charges()).items() if times > 1)
    print(f"  {name:24}{len(till.charges())} charges, twice: {', '.join(twice) or 'none'}")


def empty(server: Server, name: str, checks_counts: bool) -> None:
    (sqs, url), seen = new_orders(server), set[str]()
    if checks_counts:
        drain(sqs, url, seen.add, sleep=server.advance)
    else:
        drain_naively(sqs, url, seen.add)
    server.advance("1m")
    print(f"  {name:24}{ORDERS - len(seen)} orders never seen, {count(sqs, url)} messages left")


def main() -> None:
    with Server("--simulate", "--seed", SEED, log=subprocess.DEVNULL) as server:
        print(f"Charging {ORDERS} orders")
        charge(server, "naive", NaiveTill())
        charge(server, "idempotent", IdempotentTill())
        print(f"Emptying a queue of {ORDERS} orders")
        empty(server, "stop at an empty poll", checks_counts=False)
        empty(server, "check the counts", checks_counts=True)


if __name__ == "__main__":
    main()
