"""Cuts a bundle's zip file into chunks that its versions can share, and makes it whole again.

A cut depends on the lines around it and not on its offset, so an edit changes only its own chunk.
"""

import hashlib
import io
import json
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, NamedTuple

_SHORTEST, _LONGEST = 16 * 1024, 128 * 1024
_MOST_LINES_TRIED = 2048
# A line ends a chunk with a chance of its length in 16 kB.
_CHANCE_PER_BYTE = 2**32 // (16 * 1024)

_LAST_BLOCK = b"\x03\x00"  # of a Deflate stream: an empty one
_FILE_FACTS = struct.Struct("<5H3I2H")  # what a file's header and its directory entry both hold
_ENTRY_END = struct.Struct("<3H2I")
_DIRECTORY_END = struct.Struct("<4H2IH")
_ZIP_VERSION, _UTF8_NAMES, _FIRST_DATE = 20, 0x800, 0x21


class PackedFile(NamedTuple):
    """One file of a bundle, with the digests of its chunks."""

    path: str
    is_runnable: bool
    size: int
    crc: int
    chunks: Sequence[str]


def digest_of(chunk: bytes) -> str:
    return hashlib.sha256(chunk).hexdigest()


def split(source: IO[bytes]) -> Iterator[bytes]:
    """Cut what is read into chunks."""
    rest = b""
    while rest := rest + source.read(_LONGEST - len(rest)):
        end = _first_cut(rest)
        yield rest[:end]
        rest = rest[end:]


def _first_cut(data: bytes) -> int:
    start = data.find(b"\n", _SHORTEST) + 1
    for _ in range(_MOST_LINES_TRIED):
        if not (start and (end := data.find(b"\n", start) + 1)):
            break
        if zlib.crc32(data[start:end]) < (end - start) * _CHANCE_PER_BYTE:
            return end
        start = end
    return len(data)


def files_in(archive: bytes) -> list[PackedFile]:
    """Describe the files of a zip file that `unpack.inspect` has passed."""
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return [_described(opened, member) for member in _members(opened)]


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [member for member in archive.infolist() if not member.filename.endswith("/")]


def _described(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> PackedFile:
    with archive.open(member) as source:
        found = [(digest_of(chunk), len(chunk)) for chunk in split(source)]
    is_runnable = bool(member.external_attr >> 16 & stat.S_IXUSR)
    size = sum(length for _, length in found)
    return PackedFile(member.filename, is_runnable, size, member.CRC, [each for each, _ in found])


def contents(
    archive: bytes, files: Sequence[PackedFile], wanted: set[str]
) -> Iterator[tuple[str, bytes]]:
    """Read those chunks of a zip file that are wanted, each with its digest."""
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        for member, file in zip(_members(opened), files, strict=True):
            if not wanted.isdisjoint(file.chunks):
                with opened.open(member) as source:
                    found = zip(file.chunks, split(source), strict=True)
                    yield from (each for each in found if each[0] in wanted)


def write_manifest(files: Sequence[PackedFile]) -> bytes:
    """List the files as JSON, in short lines, so that it can be cut into chunks too."""
    return json.dumps(files, separators=(",\n", ":")).encode()


def read_manifest(text: bytes) -> list[PackedFile]:
    return [PackedFile(*fields) for fields in json.loads(text)]


def deflate(chunk: bytes) -> bytes:
    """Compress a chunk as an open-ended Deflate stream, which any other can follow."""
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return compressor.compress(chunk) + compressor.flush(zlib.Z_SYNC_FLUSH)


def inflate(deflated: Iterable[bytes]) -> bytes:
    return zlib.decompress(b"".join([*deflated, _LAST_BLOCK]), wbits=-zlib.MAX_WBITS)


def zip_size(files: Sequence[PackedFile], sizes: Mapping[str, int]) -> int:
    """How large `to_zip` makes it, from the sizes of the deflated chunks."""
    around = 10 + 2 * _FILE_FACTS.size + _ENTRY_END.size + len(_LAST_BLOCK)
    each = (around + 2 * len(f.path.encode()) + sum(sizes[c] for c in f.chunks) for f in files)
    return sum(each) + 4 + _DIRECTORY_END.size


def to_zip(files: Sequence[PackedFile], deflated: Mapping[str, bytes]) -> bytes:
    """Make a zip file from deflated chunks. `zipfile` would have to compress them all again."""
    archive, directory = io.BytesIO(), bytearray()
    for file in files:
        name, parts = file.path.encode(), [*(deflated[each] for each in file.chunks), _LAST_BLOCK]
        how = (_ZIP_VERSION, _UTF8_NAMES, zipfile.ZIP_DEFLATED, 0, _FIRST_DATE)
        facts = _FILE_FACTS.pack(*how, file.crc, sum(map(len, parts)), file.size, len(name), 0)
        mode = stat.S_IFREG | (0o755 if file.is_runnable else 0o644)
        place = _ENTRY_END.pack(0, 0, 0, mode << 16, archive.tell())
        directory += b"PK\x01\x02\x14\x03" + facts + place + name  # made by 2.0, on Unix
        archive.writelines([b"PK\x03\x04", facts, name, *parts])
    end = _DIRECTORY_END.pack(0, 0, len(files), len(files), len(directory), archive.tell(), 0)
    archive.writelines([directory, b"PK\x05\x06", end])
    return archive.getvalue()
