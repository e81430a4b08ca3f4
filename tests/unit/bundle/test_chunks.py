"""Cutting a bundle into chunks, and making a zip file of them."""

import io
import random
import zipfile

import pytest

from orchestrator.bundle import chunks, unpack
from orchestrator.bundle.pack import pack


def lines(draw, count):
    return b"".join(b"%d,%s\n" % (n, draw.randbytes(20).hex().encode()) for n in range(count))


def test_the_files_come_back_with_their_names_contents_and_modes(tmp_path):
    draw = random.Random(0)
    contents = {
        "empty": b"",
        "dags/übersicht.py": b"A = 1",
        "dags/run.sh": b"true\n",
        "noise": draw.randbytes(400_000),
        "zeros": bytes(400_000),
        "newlines": b"\n" * 200_000,
        "table.csv": lines(draw, 5_000),
    }
    (old := tmp_path / "old" / "dags").mkdir(parents=True)
    for name, content in contents.items():
        (old.parent / name).write_bytes(content)
    (old / "run.sh").chmod(0o755)
    archive = pack([old.parent / name for name in contents], old.parent)
    files = chunks.read_manifest(chunks.write_manifest(chunks.files_in(archive)))
    every = {each for file in files for each in file.chunks}
    deflated = {d: chunks.deflate(chunk) for d, chunk in chunks.contents(archive, files, every)}

    rebuilt = chunks.to_zip(files, deflated)
    assert len(rebuilt) == chunks.zip_size(files, {d: len(data) for d, data in deflated.items()})
    assert unpack.inspect(rebuilt) == unpack.inspect(archive)
    with zipfile.ZipFile(io.BytesIO(rebuilt)) as opened:
        assert {name: opened.read(name) for name in opened.namelist()} == contents
    unpack.unpack(rebuilt, new := tmp_path / "new")
    assert [name for name in contents if (new / name).stat().st_mode & 0o100] == ["dags/run.sh"]


@pytest.mark.parametrize("seed", range(5))
def test_a_line_that_is_put_into_a_large_file_changes_few_chunks(seed):
    draw = random.Random(seed)
    text = lines(draw, 30_000)
    at = draw.randrange(len(text) // 2)
    before, after = (
        list(chunks.split(io.BytesIO(each))) for each in (text, text[:at] + b"new\n" + text[at:])
    )
    assert b"".join(before) == text and len(before) > 25
    assert len(set(after) - set(before)) <= 3
