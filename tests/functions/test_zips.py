"""Which uploads are accepted as code."""

import io
import struct
import zipfile

import pytest

from harness.functions import MIB, Executable, Link, archive, handler_files, invalid, not_found, refused

UNREADABLE = "Could not unzip uploaded file. Please check your file, then try to upload again."


def zeros(*mebibytes):
    """A small zip with one file of zeros for each size."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for number, size in enumerate(mebibytes):
            with zipped.open(f"zeros{number}", "w") as entry:
                for _ in range(size):
                    entry.write(bytes(MIB))
    return buffer.getvalue()


def misstating(code, offset, value):
    """A zip of one file, with the field at `offset` of its header changed there and in the directory."""
    changed = bytearray(code)
    struct.pack_into("<I", changed, offset, value)
    struct.pack_into("<I", changed, code.rindex(b"PK\x01\x02") + offset + 2, value)
    return bytes(changed)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(b"not a zip", id="text"),
        pytest.param(archive(handler_files())[:-30], id="cut short"),
        pytest.param(misstating(archive(handler_files()), offset=14, value=1), id="wrong checksum"),
    ],
)
def test_a_corrupt_zip_is_refused_and_makes_no_function(cloud, unique, code):
    name = unique()
    with invalid(UNREADABLE):
        cloud.deploy(code, FunctionName=name)
    with not_found():
        cloud.lambdas.get_function(FunctionName=name)


def test_a_corrupt_update_leaves_the_old_code_running(cloud):
    function = cloud.function("return 'old'")
    with invalid(UNREADABLE):
        function.api("update_function_code", ZipFile=b"not a zip")
    assert function.result() == "old"


@pytest.mark.parametrize("mebibytes", [(251,), (100, 100, 51)], ids=["one file", "in total"])
def test_a_zip_that_unpacks_to_over_250_mib_is_refused(cloud, mebibytes):
    with invalid():
        cloud.deploy(zeros(*mebibytes))


def test_a_zip_that_understates_its_unpacked_size_is_refused(cloud):
    with invalid():
        cloud.deploy(misstating(zeros(251), offset=22, value=100))


def test_a_zip_of_50_mib_is_too_large(cloud):
    with refused(413, "RequestEntityTooLargeException"):
        cloud.deploy(bytes(50 * MIB))


@pytest.mark.parametrize("name", ["../stray", "lib/../../stray"])
def test_a_path_that_climbs_out_is_refused(cloud, name):
    with invalid():
        cloud.deploy({**handler_files(), name: "x"})
    assert list(cloud.server.data_dir.parent.rglob("stray")) == []


def test_an_absolute_path_is_refused(cloud, tmp_path):
    with invalid():
        cloud.deploy({**handler_files(), str(tmp_path / "stray"): "x"})
    assert not (tmp_path / "stray").exists()


@pytest.mark.parametrize(
    "links",
    [
        pytest.param({"out": ".."}, id="parent"),
        pytest.param({"lib/out": "../../other"}, id="from a folder"),
        pytest.param({"here": ".", "out": "here/.."}, id="target through another link"),
        pytest.param({"here": ".", "here/out": ".."}, id="placed through another link"),
    ],
)
def test_a_link_that_leads_out_is_refused(cloud, links):
    with invalid():
        cloud.deploy({**handler_files(), **{name: Link(target) for name, target in links.items()}})


def test_nothing_is_written_through_an_absolute_link(cloud, tmp_path):
    with invalid():
        cloud.deploy({**handler_files(), "out": Link(tmp_path), "out/stray": "x"})
    assert not (tmp_path / "stray").exists()


def test_an_update_is_held_to_the_same_rules(cloud):
    function = cloud.function()
    with invalid():
        function.api("update_function_code", ZipFile=archive({**handler_files(), "../stray": "x"}))


def test_links_that_stay_inside_and_file_modes_are_kept(cloud):
    files = {
        **handler_files("return subprocess.check_output('bin/greet', text=True)"),
        "tools/greet.sh": Executable("#!/bin/sh\necho hello\n"),
        "bin/greet": Link("../tools/greet.sh"),
    }
    assert cloud.deploy(files).result() == "hello\n"


def test_dots_inside_a_name_are_harmless(cloud):
    assert cloud.deploy({**handler_files("return open('..a..b').read()"), "..a..b": "fine"}).result() == "fine"


def test_a_link_out_of_the_zip_is_named(cloud):
    with invalid() as caught:
        cloud.deploy({**handler_files(), "venv/bin/python": Link("/usr/bin/python3")})
    assert "venv/bin/python" in str(caught.value)
