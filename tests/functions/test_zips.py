"""Which uploads are accepted as code."""

import io
import struct
import warnings
import zipfile
import zlib

import pytest

from harness import files_in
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


class Pipe(io.BytesIO):
    """A writer that can't go back, so each entry's sizes follow it in a data descriptor."""

    def seek(self, *_):
        raise OSError


def streamed(files, method=zipfile.ZIP_DEFLATED, force_zip64=False, system=3):
    """A zip of pairs of a name and its contents, with data descriptors. `system` is 3 for Unix and 0 for Windows."""
    pipe = Pipe()
    with warnings.catch_warnings(), zipfile.ZipFile(pipe, "w") as zipped:
        warnings.simplefilter("ignore")
        zipped.comment = b"made by a test"
        for name, contents in files:
            entry = zipfile.ZipInfo(name)
            entry.compress_type, entry.create_system = method, system
            with zipped.open(entry, "w", force_zip64=force_zip64) as file:
                file.write(contents.encode())
    return pipe.getvalue()


def shrunk(source):
    """A zip of a short app.py in PKZIP's Shrink, which is method 1. Each byte is a code of nine bits."""
    codes = sum(byte << 9 * number for number, byte in enumerate(source))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        zipped.writestr("app.py", codes.to_bytes((9 * len(source) + 7) // 8, "little"))
    code = misstating(buffer.getvalue(), offset=6, value=1 << 16)
    return misstating(misstating(code, offset=14, value=zlib.crc32(source)), offset=22, value=len(source))


APP = ("app.py", "from lib.answer import ANSWER\nhandler = lambda *_: ANSWER")
FILES = [APP, ("lib/", ""), ("lib/answer.py", "ANSWER = 42")]
ORDINARY = {
    "data descriptors": streamed(FILES),
    "stored": streamed(FILES, zipfile.ZIP_STORED),
    "zip64": streamed(FILES, force_zip64=True),
    "bzip2": streamed(FILES, zipfile.ZIP_BZIP2),
    # A short Deflate stream is also one of Deflate64, whose method is 9.
    "deflate64": streamed(FILES).replace(b"\x08\x00\x08\x00", b"\x08\x00\x09\x00"),
    "shrink": shrunk(b"handler = lambda *_: 42"),
    "after a script": b"#!/usr/bin/env python3\n" + streamed(FILES),
    "padded with zeros": streamed(FILES) + bytes(70_000),
    "backslashes": streamed([APP, ("lib\\", ""), ("lib\\answer.py", "ANSWER = 42")], system=0),
    "a name twice": streamed([("lib/answer.py", "ANSWER = 0"), *FILES]),
    "a name in Latin-1": streamed([*FILES, ("cafe.txt", "")]).replace(b"cafe", b"caf\xe9"),
    "from macOS": streamed([*FILES, ("__MACOSX/", ""), ("__MACOSX/._app.py", "\0\5")]),
    "under a dot": streamed([("./", ""), *((f"./{name}", contents) for name, contents in FILES)]),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_a_zip_runs_however_its_tool_wrote_it(cloud, form):
    assert cloud.deploy(ORDINARY[form]).result() == 42


def test_a_program_in_a_zip_without_modes_can_be_run(cloud):
    files = [*handler_files("return os.popen('./greet').read()").items(), ("greet", "#!/bin/sh\necho hello")]
    assert cloud.deploy(streamed(files, system=0)).result() == "hello\n"


def test_a_method_that_cannot_be_unpacked_is_named(cloud):
    with invalid() as caught:
        cloud.deploy(streamed(FILES, zipfile.ZIP_LZMA))
    assert "compression method" in str(caught.value).lower() and "Deflate" in str(caught.value)


def test_a_path_that_climbs_out_by_backslashes_is_refused(cloud):
    with invalid() as caught:
        cloud.deploy(streamed([*FILES, ("lib\\..\\..\\stray", "x")], system=0))
    assert "leaves its folder" in str(caught.value)


def test_an_entry_with_a_data_descriptor_cannot_outgrow_its_stated_size(cloud):
    with invalid(UNREADABLE):
        cloud.deploy(misstating(streamed([("app.py", "#" * MIB)]), offset=22, value=100))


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
    assert [path for path in files_in(cloud.server.data_dir.parent) if path.name == "stray"] == []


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
