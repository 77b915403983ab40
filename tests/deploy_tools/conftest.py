import shutil
from pathlib import Path

import pytest
from deploy_tools.helpers import Project

from harness import REPOSITORY
from harness.isolation import isolated_server


def pytest_collection_modifyitems(items):
    """The tools take long to start, so their tests go first."""
    items.sort(key=lambda item: item.path.parent.name != "deploy_tools")


@pytest.fixture
def project(new_server, tmp_path):
    """Returns a copy of one of the projects, beside a closed server whose Node handlers have the SDK."""
    (sdk := tmp_path / "runtimes/nodejs/sdk/nodejs").mkdir(parents=True)
    (sdk / "node_modules").symlink_to(REPOSITORY / "node_modules")
    flags = ("--runtime-dir", tmp_path / "runtimes", "--function-read", REPOSITORY / "node_modules")

    def copy(name):
        shutil.copytree(Path(__file__).parent / "projects" / name, tmp_path / name)
        shutil.copytree(Path(__file__).parent / "projects/worker", tmp_path / name / "worker")
        return Project(server, tmp_path / name)

    with isolated_server(new_server, *flags) as server:
        yield copy
