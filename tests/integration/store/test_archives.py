"""What the versions of a bundle share in the database, and what earlier releases have stored."""

import hashlib
import io
import random
import zipfile

import sqlalchemy as sa
from support.specs import dag, task
from support.stored import install, install_up_to_0018, migrate_to

from orchestrator.core import limits
from orchestrator.store import schema
from orchestrator.store.bundles import archives, dags
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.db.tables.code import chunks, specs


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def put(database, files):
    data = zipped(files)
    with database.transaction() as db:
        archives.put(db, archives.Upload(digest := hashlib.sha256(data).hexdigest(), data))
    return digest


def files_of(db, digest):
    with zipfile.ZipFile(io.BytesIO(archives.get(db, digest))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def stored_bytes(db):
    return db.scalar(sa.select(sa.func.sum(sa.func.length(chunks.c.data))))


def test_versions_share_all_that_has_not_changed(database):
    draw = random.Random(0)
    files = {f"dags/{n}.bin": draw.randbytes(300) for n in range(1000)}
    versions = [files | {"dags/etl.py": b"A = %d" % n} for n in range(5)]
    digests = [put(database, versions[0])]
    with database.connect() as db:
        first = stored_bytes(db)
        digests += [put(database, each) for each in versions[1:]]
        assert stored_bytes(db) < first * 1.3
        assert [files_of(db, digest) for digest in digests] == versions
        assert archives.changed_paths(db, *digests[:2]) == {"dags/etl.py"}


def test_a_bundle_that_would_outgrow_the_limit_in_chunks_is_stored_whole(database, monkeypatch):
    files = {"repeats": random.Random(0).randbytes(16_000) * 60}
    monkeypatch.setattr(limits, "BUNDLE_BYTES", len(zipped(files)) + 1000)
    digest = put(database, files)
    with database.connect() as db:
        assert archives.get(db, digest) == zipped(files)


def test_the_bundles_and_specs_of_an_earlier_release_open_and_are_built_upon(empty_url):
    same, old, new = dag(task("t"), dag_id="same"), dag(task("old")), dag(task("new"))
    files = {"dags/test.py": b"old", "dags/q.sql": b"SELECT 1"}
    database = Postgres(empty_url, timeouts=False)
    with database.transaction() as db:
        migrate_to(db, "0016")
        install_up_to_0018(db, same, old, archive=zipped(files))
    schema.migrate(database)
    later = put(database, files | {"dags/test.py": b"new"})
    with database.transaction() as db:
        assert files_of(db, "whole") == files
        assert archives.changed_paths(db, "whole", later) == {"dags/test.py"}
        pinned = dags.get(db, "test").dag_version_id
        install(db, same, new, digest=later)
        assert [dags.spec(db, each.dag_version_id) for each in dags.list_all(db)] == [same, new]
        assert dags.spec(db, pinned) == old
        assert db.scalar(sa.select(sa.func.count()).select_from(specs)) == 3
    database.close()
