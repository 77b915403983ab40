"""Follows examples/checkout/README.md."""

import re
import shutil

from commands.helpers import Yukue
from http_api.helpers import Site

from harness import REPOSITORY, eventually


def test_a_request_is_traced_through_a_queue_a_function_and_a_bus_also_after_a_failure(start_server, tmp_path):
    project = shutil.copytree(REPOSITORY / "examples/checkout", tmp_path / "checkout")
    server = start_server("--dev", "--template", project)
    yukue, site = Yukue(server, tmp_path), Site(server, re.search(r"http\S+/_lambda-url/\S+", server.output)[0])

    def order(item):
        return site.request("POST", f"/?item={item}").body.decode()

    def story_with(text, request_id):
        return eventually(lambda: text in (story := yukue.run("trace", request_id).stdout) and story, 40)

    story = story_with("checkout-Parcels", order("tea"))
    assert all(part in story for part in ("checkout-Accept", "checkout-Orders", "checkout-Charge", "checkout-Shop"))

    soup = order("soup")
    story = story_with("checkout-DeadLetters", soup)
    assert "KeyError: 'soup'" in story and "checkout-Parcels" not in story

    handler = project / "code/checkout.py"
    handler.write_text(handler.read_text().replace('{"tea"', '{"soup": 5, "tea"'))
    eventually(lambda: "Updated function checkout-Charge" in server.output)
    yukue("redrive", "checkout-DeadLetters")
    story_with("checkout-Parcels", soup)
