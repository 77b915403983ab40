import re
import subprocess

import pytest

from harness import BINARY, REPOSITORY, clean_environment, eventually

TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


@pytest.mark.one_machine("it moves the clock")
def test_the_tutorial_goes_as_it_says(start_server, tmp_path):
    (code := tmp_path / "shop/ship/app.py").parent.mkdir(parents=True)
    code.write_text(*blocks("python"))
    (tmp_path / "shop/template.yaml").write_text(*blocks("yaml"))
    server = start_server("--dev", "--template", tmp_path / "shop/template.yaml")
    environment = clean_environment(AWS_ENDPOINT_URL=server.url)
    environment["PATH"] = f"{BINARY.parent}:{environment['PATH']}"

    def shell(script):
        return subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True, check=True).stdout

    *failing, fixing = blocks("sh")
    output = shell("".join(failing))
    assert re.search(r"orders-dead +us-east-1 +1 ", output) and "KeyError: 'country'" in output, output
    assert "alarm" in shell("yukue doctor")
    deployed = server.client("lambda").get_function_configuration
    before = deployed(FunctionName="ship")["CodeSha256"]
    code.write_text(code.read_text().replace(*re.search("change `(.*?)` to `(.*?)`", TUTORIAL).groups()))
    eventually(lambda: deployed(FunctionName="ship")["CodeSha256"] != before)
    shell(fixing)
    eventually(lambda: "shipping 2 to the shop" in shell("yukue logs ship"))
