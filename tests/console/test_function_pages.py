"""In a real browser, a function's page can act neither on the console nor on a `--dev` server."""

import pytest
from http_api.helpers import url_of

from harness.functions import Cloud

CREATE = "/?Action=CreateQueue&QueueName=planted"
ATTEMPTS = """async (server) => {
    const read = async (url, options) => {
        try { return await (await fetch(url, options)).text(); } catch { return ""; }
    };
    const body = new URLSearchParams({ Action: "CreateQueue", QueueName: "planted" });
    const texts = [];
    for (const base of [server, ""]) {
        texts.push(await read(`${base}/_console/`), await read(`${base}/?${body}`));
        texts.push(await read(`${base}/`, { method: "POST", body, mode: "no-cors" }));
    }
    return texts.join("");
}"""
HANDLER = """
if event["rawPath"] == "/away":
    return {"statusCode": 302, "headers": {"Location": event["queryStringParameters"]["to"]}}
return {"statusCode": 200, "headers": {"Content-Type": "text/html"}, "body": "<h1>Shop</h1>"}
"""


@pytest.mark.parametrize("address", ["the server's", "its own"])
def test_a_functions_page_reaches_nothing_of_the_server(browser, start_server, tmp_path, unique, address):
    server = start_server("--dev")
    url = url_of(Cloud(server, tmp_path, unique).function(HANDLER)).url
    if address == "its own":
        url = f"http://{url.rpartition('/')[2]}.lambda-url.localhost:{server.port}"
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url + "/")
        assert page.inner_text("h1") == "Shop"
        assert "yukue" not in page.evaluate(ATTEMPTS, server.url)
        to = (server.url + CREATE).replace("&", "%26")
        assert page.goto(f"{url}/away?to={to}").status == 403
    assert "QueueUrls" not in server.client("sqs").list_queues()
