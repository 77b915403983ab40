import shutil

import pytest
from console.helpers import PATIENCE_MS, Visitor, Watch, sign_in_link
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
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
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
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def own(start_server):
    """A closed server for this test alone, because the first screen shows every queue."""
    return start_server()


@pytest.fixture
def cloud(own, tmp_path, unique):
    return Cloud(own, tmp_path, unique)


@pytest.fixture
def visitor(own):
    """Signed in, over plain HTTP."""
    return Visitor(own).sign_in()


@pytest.fixture
def stranger(browser, own):
    """A blank tab. Its test fails on any CSP violation, console error, dialog or request to another host."""
    context = browser.new_context(base_url=own.url)
    context.set_default_timeout(PATIENCE_MS)
    watch = Watch(context, own)
    yield context.new_page()
    context.close()
    assert watch.troubles == []


@pytest.fixture
def page(stranger, own):
    """The same tab, signed in and on the first screen."""
    stranger.goto(sign_in_link(own))
    return stranger
