"""Kills, stops, changes, splits and merges at seeded moments skip no record, and put none out of order."""

import random
import signal
import time
from collections import defaultdict

from streams.helpers import Stream, change, consume, kept_texts

from harness import eventually
from harness.functions import PARTIAL, json_lines

KEYS, BATCH_SIZE = 12, 4
# A record is `KEY NUMBER KIND`. A flaky one fails at its first attempt, and a bad one always.
HANDLER = """
for record in records:
    marker = os.environ["JOURNAL"] + number(record)
    if text(record).endswith("bad") or text(record).endswith("flaky") and not os.path.exists(marker):
        open(marker, "w").close()
        return failures([number(record)])
    time.sleep(0.01)
    with open(os.environ["JOURNAL"] + ".done", "ab", buffering=0) as done:
        done.write(json.dumps(text(record)).encode() + b"\\n")
"""


def test_no_record_is_skipped_or_out_of_order(app, request):
    dice, rounds = random.Random(request.config.getoption("--fault-seed")), request.config.getoption("--kill-rounds")
    server, stream, sent = app.server, Stream(app.cloud), []
    failures = {"MaximumRetryAttempts": 2, "BisectBatchOnFunctionError": True, **PARTIAL}
    function = consume(app.cloud, stream, HANDLER, BatchSize=BATCH_SIZE, ParallelizationFactor=3, **failures)
    done_file = function.journal.with_name(function.journal.name + ".done")
    done_file.touch()
    for round_ in range(rounds):
        newest = round_ // 2 * 3
        stream.merge(newest + 1, newest + 2) if round_ % 2 else stream.split(newest)
        change(function, ParallelizationFactor=dice.randint(1, 4))
        for _ in range(80):
            key, kind = dice.randrange(KEYS), dice.choices(["good", "flaky", "bad"], [30, 3, 1])[0]
            sent.append(f"{key} {len(sent)} {kind}")
            stream.put(sent[-1], key=str(key))
        time.sleep(dice.uniform(0, 0.3))
        server.stop(dice.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
        server.start()
        app.cloud.lambdas, stream.client = server.client("lambda"), server.client("kinesis")

    bad = {text for text in sent if text.endswith("bad")}
    eventually(lambda: set(json_lines(done_file)) == set(sent) - bad, 120)
    eventually(lambda: set(kept_texts(app.yukue.peek(app.undelivered, "--all"))) == bad)
    sent_by_key, done_by_key = defaultdict(list), defaultdict(list)
    for texts, by_key in [([it for it in sent if it not in bad], sent_by_key), (json_lines(done_file), done_by_key)]:
        for text in texts:
            by_key[text.split()[0]].append(text)
    for key, done in done_by_key.items():
        # Each record is followed by its key's next, or else a kill has repeated the one batch that was running.
        places = [sent_by_key[key].index(text) for text in done]
        steps = [after - before for before, after in zip([-1, *places], places, strict=False)]
        assert all(-BATCH_SIZE < step <= 1 for step in steps), (key, done)
        assert sum(step < 1 for step in steps) <= rounds, (key, done)
