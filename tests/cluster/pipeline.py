"""A further load: a topic, a queue that allows one attempt, a mapping, and a function that never fails."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from botocore.exceptions import BotoCoreError, ClientError
from events.helpers import Events

from harness import eventually
from harness.functions import Cloud

PAUSE_SECS = 0.2


class Pipeline:
    def __init__(self, load, folder):
        self.load, self.published, self.is_publishing = load, set(), True
        names = count()
        cloud = Cloud(load.nodes[0], folder, lambda prefix="t": f"pipeline-{prefix}{next(names)}")
        self.queue, topic = cloud.queue(visibility=10, attempts=1), Events(cloud).topic()
        topic.subscribe(self.queue, RawMessageDelivery="true")
        self.function, self.topic_arn = cloud.consume(self.queue, "time.sleep(0.5)"), topic.arn
        self.clients = {node: node.client("sns", read_timeout=20) for node in load.nodes}

    def publish(self):
        for body in map(str, count()):
            if not self.is_publishing:
                return
            with contextlib.suppress(BotoCoreError, ClientError):
                self.clients[self.load.random.choice(self.load.nodes)].publish(TopicArn=self.topic_arn, Message=body)
                self.published.add(body)
            time.sleep(PAUSE_SECS)

    @contextlib.contextmanager
    def running(self):
        with ThreadPoolExecutor(1) as pool:
            publisher = pool.submit(self.publish)
            try:
                yield self
            finally:
                self.is_publishing = False
            publisher.result()

    def violations(self):
        """Delivery is at least once, so a repeat is none."""
        self.queue.sqs = self.queue.dead.sqs = self.load.nodes[0].client("sqs")
        eventually(lambda: self.published <= set(self.function.bodies()) or sum(self.queue.dead.counts()), 60)
        lost = self.published - set(self.function.bodies())
        return [f"dead-lettered: {body}" for body in self.queue.dead_letters()] + [f"not run: {body}" for body in lost]
