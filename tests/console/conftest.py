import shutil

import pytest
from console.helpers import TIMEOUT_MS, ConsoleClient, ViolationLog, sign_in_link
from playwright.sync_api import expect, sync_playwright

from harness.functions import Cloud

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE *.localhost, EXCLUDE 127.0.0.1",
]


def pytest_collection_modifyitems(items):
    """Eight browsers on two busy cores take minutes over a long journey."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(scope="session")
def browser():
    """The system's Chromium, one for each worker. It can dial only loopback."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert program, "The console's tests need Chromium on the PATH."
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def own_server(start_server):
    """A closed server for this test alone, because the first screen shows every queue."""
    return start_server()


@pytest.fixture
def cloud(own_server, tmp_path, unique):
    return Cloud(own_server, tmp_path, unique)


@pytest.fixture
def http_client(own_server):
    """A signed-in client that speaks plain HTTP, without a browser."""
    return ConsoleClient(own_server).sign_in()


@pytest.fixture
def signed_out_page(browser, own_server):
    """A blank tab. Its test fails on any CSP violation, console error, dialog or request to another host."""
    context = browser.new_context(base_url=own_server.url)
    context.set_default_timeout(TIMEOUT_MS)
    watch = ViolationLog(context, own_server)
    yield context.new_page()
    context.close()
    assert watch.troubles == []


@pytest.fixture
def page(signed_out_page, own_server):
    """The same tab, signed in and on the first screen."""
    signed_out_page.goto(sign_in_link(own_server))
    return signed_out_page
