"""Answers CloudFormation for a custom resource. Its names are those of the module that AWS gives to inline code."""

from __future__ import annotations

import json
import urllib.request
from typing import Any

SUCCESS, FAILED = "SUCCESS", "FAILED"


def send(
    event: dict[str, Any],
    context: Any,
    responseStatus: str,  # noqa: N803
    responseData: Any,  # noqa: N803
    physicalResourceId: str | None = None,  # noqa: N803
    noEcho: bool = False,  # noqa: N803
    reason: str | None = None,
) -> None:
    answer = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    answer.update(
        Status=responseStatus,
        Reason=reason or f"The log stream {context.log_stream_name} has the details.",
        PhysicalResourceId=physicalResourceId or context.log_stream_name,
        NoEcho=noEcho,
        Data=responseData,
    )
    request = urllib.request.Request(event["ResponseURL"], json.dumps(answer).encode(), method="PUT")
    try:
        urllib.request.urlopen(request).close()
    except OSError as error:
        print(f"CloudFormation could not be answered: {error}")
