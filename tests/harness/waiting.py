import time


def eventually(probe, seconds=20):
    """Returns the first truthy result of `probe`, or fails once `seconds` have passed."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result
