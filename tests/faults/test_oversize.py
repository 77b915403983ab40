"""Input past each limit, against a server that has little memory. scripts/inputs.py has the cases."""

import pytest

from inputs import CASES, MEMORY_CAP, call, prepare


@pytest.fixture(scope="module")
def capped(new_server):
    server = new_server("--dev", through=MEMORY_CAP).start()
    prepare(server.port)
    yield server
    assert server.stop() == 0


@pytest.mark.one_machine("the cap is for one process")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_ten_times_the_usual_is_taken_and_too_much_is_refused(capped, case):
    status, reply = call(capped.port, case.request(10 * case.usual))
    assert status in (200, 201, 202), reply
    status, reply = call(capped.port, case.request(case.too_much))
    assert 400 <= status < 500, reply
