"""The files of bundles. A zip file is stored as chunks, each once for all that have it.

An archive's row names the chunks of its manifest, and that names those of its files. The row holds
the zip file itself if an earlier release stored it, or if it would grow too large in chunks.
"""

import io
import json
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.bundle import chunks as chunking
from orchestrator.bundle.chunks import PackedFile
from orchestrator.core import limits
from orchestrator.core.errors import NotFound
from orchestrator.store.db import locks
from orchestrator.store.db.columns import in_batches, upsert
from orchestrator.store.db.tables.code import archives, chunks, versions

# Shared by all who store an archive, so that nothing is deleted that they count on.
_LOCK = "archives"
_AT_ONCE = 200
_HAS_VERSION = sa.exists().where(versions.c.digest == archives.c.digest)


class Upload:
    """A zip file that is to be stored. It does the slow work ahead of the transaction."""

    def __init__(self, digest: str, data: bytes) -> None:
        self.digest, self.data = digest, data
        self._files = chunking.files_in(data)
        parts = list(chunking.split(io.BytesIO(chunking.write_manifest(self._files))))
        self.manifest = list(map(chunking.digest_of, parts))
        self._deflated = dict(zip(self.manifest, map(chunking.deflate, parts), strict=True))
        self._needed = {*self.manifest, *(each for file in self._files for each in file.chunks)}

    def new_chunks(self, db: sa.Connection) -> dict[str, bytes] | None:
        """Compress the chunks that are not stored yet. None if it has to be stored whole."""
        sizes: dict[str, int] = dict(_read(db, sa.func.length(chunks.c.data), self._needed))
        new = self._needed - sizes.keys()
        room = limits.BUNDLE_BYTES - sum(map(len, self._deflated.values()))
        for digest, chunk in chunking.contents(self.data, self._files, new - self._deflated.keys()):
            if room < 0:
                return None
            if digest not in self._deflated:
                self._deflated[digest] = chunking.deflate(chunk)
                room -= len(self._deflated[digest])
        sizes |= {digest: len(self._deflated[digest]) for digest in new}
        if chunking.zip_size(self._files, sizes) > limits.BUNDLE_BYTES:
            return None
        return {digest: self._deflated[digest] for digest in new}


def put(db: sa.Connection, upload: Upload) -> None:
    """Store a zip file under its digest, unless it is there already."""
    locks.share(db, _LOCK)
    if db.scalar(sa.select(sa.exists().where(archives.c.digest == upload.digest))):
        return
    if (new := upload.new_chunks(db)) is None:
        put_whole(db, upload.digest, upload.data)
        return
    # In order, or two uploads with the same new chunks could each wait for the other.
    for batch in in_batches(sorted(new), _AT_ONCE):
        db.execute(upsert(db, chunks), [{"digest": each, "data": new[each]} for each in batch])
    row = {"digest": upload.digest, "manifest": json.dumps(upload.manifest)}
    db.execute(upsert(db, archives), row)


def put_whole(db: sa.Connection, digest: str, data: bytes) -> None:
    db.execute(upsert(db, archives), {"digest": digest, "data": data})


def get(db: sa.Connection, digest: str) -> bytes:
    """Return a zip file with the files that were stored under this digest."""
    if isinstance(files := _stored(db, digest), bytes):
        return files
    return chunking.to_zip(files, _chunks(db, {each for file in files for each in file.chunks}))


def changed_paths(db: sa.Connection, old: str, new: str) -> set[str]:
    """The files that two archives do not have alike."""
    before, after = (
        {(file.path, file.is_runnable, *file.chunks) for file in _files(db, digest)}
        for digest in (old, new)
    )
    return {str(file[0]) for file in before ^ after}


def _files(db: sa.Connection, digest: str) -> list[PackedFile]:
    if not isinstance(files := _stored(db, digest), bytes):
        return files
    return chunking.files_in(files) if zipfile.is_zipfile(io.BytesIO(files)) else []


def _stored(db: sa.Connection, digest: str) -> bytes | list[PackedFile]:
    row = db.execute(sa.select(archives).where(archives.c.digest == digest)).first()
    if row is None:
        raise _cleaned()
    return row.data if row.manifest is None else _listed(db, json.loads(row.manifest))


def _listed(db: sa.Connection, manifest: Sequence[str]) -> list[PackedFile]:
    parts = _chunks(db, set(manifest))
    return chunking.read_manifest(chunking.inflate(parts[each] for each in manifest))


def _chunks(db: sa.Connection, digests: set[str]) -> dict[str, bytes]:
    found: dict[str, bytes] = dict(_read(db, chunks.c.data, digests))
    if len(found) < len(digests):
        raise _cleaned()
    return found


def _cleaned() -> NotFound:
    return NotFound("The files of that version have been deleted by `db clean`.")


def _read(
    db: sa.Connection, column: sa.ColumnElement[Any], digests: Collection[str]
) -> Iterator[tuple[str, Any]]:
    for batch in in_batches(sorted(digests), _AT_ONCE):
        rows = db.execute(sa.select(chunks.c.digest, column).where(chunks.c.digest.in_(batch)))
        yield from ((digest, value) for digest, value in rows)


class Sweep:
    """Deletes the archives that no version has, and then the chunks that no archive has.

    It holds up submissions only for a step at a time, each in a transaction of its own.
    """

    def __init__(self, db: sa.Connection) -> None:
        self._unused = set(db.scalars(sa.select(chunks.c.digest)))
        self._seen: set[str] = set()
        self._spare_chunks_of(db, _HAS_VERSION)

    def step(self, db: sa.Connection) -> bool:
        """Delete some. False once there is nothing left to."""
        locks.take_turns(db, _LOCK)
        orphans = sa.select(archives.c.digest).where(~_HAS_VERSION).limit(20).correlate(None)
        if db.execute(sa.delete(archives).where(archives.c.digest.in_(orphans))).rowcount:
            return True
        self._spare_chunks_of(db, sa.true())
        batch = [self._unused.pop() for _ in range(min(_AT_ONCE, len(self._unused)))]
        db.execute(sa.delete(chunks).where(chunks.c.digest.in_(batch)))
        return bool(self._unused)

    def _spare_chunks_of(self, db: sa.Connection, which: sa.ColumnElement[bool]) -> None:
        chunked = sa.select(archives.c.digest).where(archives.c.manifest.is_not(None), which)
        for digest in set(db.scalars(chunked)) - self._seen:
            text = db.scalar(sa.select(archives.c.manifest).where(archives.c.digest == digest))
            if text:  # or another sweep has deleted it since
                self._unused.difference_update(manifest := json.loads(text))
                self._unused.difference_update(*(file.chunks for file in _listed(db, manifest)))
                self._seen.add(digest)
