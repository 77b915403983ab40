"""The application that the Celery test runs. Its broker comes from CELERY_BROKER_URL."""

import os
from pathlib import Path

from celery import Celery

app = Celery(broker=os.environ["CELERY_BROKER_URL"])
app.conf.update(
    broker_transport_options={"region": os.environ["AWS_REGION"], "is_secure": False},
    task_acks_late=True,
    task_default_queue=os.environ["TASK_QUEUE"],
    worker_enable_remote_control=False,
)


@app.task(name="write")
def write(path, text):
    Path(path).write_text(text)
