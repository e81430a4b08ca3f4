"""Which versions of a bundle `db clean` frees, and what goes on beside it."""

import hashlib
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from support.command import wait_for
from support.specs import dag, task
from support.stored import manual

from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.permissions import DATABASE_ACCESS
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.core.states import RunType
from orchestrator.protocol.cluster.background_jobs import LoadVersion, TellOfAssets
from orchestrator.protocol.cluster.bundles import BundleCode, VersionLoaded
from orchestrator.protocol.listeners import AssetNews
from orchestrator.services.bundles import activation, cleaning, load_requests, submitting
from orchestrator.services.runs import triggering
from orchestrator.store import schema
from orchestrator.store.bundles import archives, bundles, dag_versions, dags, version_needs
from orchestrator.store.cluster import jobs
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.db.tables import code, history

LATER = datetime(2999, 1, 1, tzinfo=UTC)
STEADY = dag(task("t"), dag_id="steady")


def upload(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("dags/test.py"), text)
        archive.writestr(zipfile.ZipInfo("dags/shared.sql"), "SELECT 1")
    return archives.Upload(hashlib.sha256(buffer.getvalue()).hexdigest(), buffer.getvalue())


def submit(database, text, report=None, **options):
    with database.transaction() as db:
        archives.put(db, new := upload(text))
        where = BundleCode(new.digest, "dags", ".", None)
        pk = bundles.add_version(db, bundles.ensure(db, "team", "bundle"), where, "team")
        found = VersionLoaded(report or LoadReport((STEADY, dag(task(text)))))
        activation.finish_load(db, LoadVersion(pk, **options), found)
        return bundles.version(db, pk)


def left_by_clean(database, before=LATER):
    cleaning.delete_old_versions(database, DATABASE_ACCESS, before)
    with database.connect() as db:
        left = bundles.history(db, bundles.list_all(db)[0].id)
        for version in left:
            assert (
                zipfile.ZipFile(io.BytesIO(archives.get(db, version.code.digest))).testzip() is None
            )
    return sorted(version.number for version in left)


def count(db, table):
    return db.scalar(sa.select(sa.func.count()).select_from(table))


def test_only_versions_that_nothing_needs_go_and_with_them_their_own_files_and_specs(database):
    first = submit(database, "unused")
    with database.connect() as db:
        gone = dags.get(db, "test").dag_version_id
        submit(database, "run")
        triggering.trigger(db, "test", manual("open"))
        submit(database, "job")
        jobs.add(db, TellOfAssets("test", dags.get(db, "test").dag_version_id, AssetNews()))
        rolled = submit(database, "rollback")
        submit(database, "refused", LoadReport(errors=(LoadError("test.py", 1, "no"),)))
        submit(database, "replaced")
        current = submit(database, "current")
        assert left_by_clean(database, first.submitted_at) == [1, 2, 3, 4, 5, 6, 7]
        load_requests.submit(db, rolled.bundle_id, rolled.code, "team", rollback_to=rolled.id)
        assert left_by_clean(database, current.submitted_at) == [2, 3, 4, 6, 7, 8]
        assert left_by_clean(database) == [2, 3, 4, 7, 8]
        assert (count(db, code.specs), count(db, code.archives)) == (5, 4)
        assert count(db, code.chunks) == 1 + 4 * 2  # each has a file and a manifest of its own
        with pytest.raises(NotFound):
            archives.get(db, first.code.digest)
        with pytest.raises(Conflict):
            dag_versions.hold(db, gone)

        digests = {upload(text).digest: text for text in ("run", "job", "rollback", "current")}
        wanted = {digests[each] for each in version_needs.wanted_digests(db, list(digests))}
        assert wanted == {"run", "rollback", "current"}


def test_a_version_stays_for_a_dag_that_is_kept_on_it_also_after_a_rollback(database):
    submit(database, "kept")
    broken = LoadReport((STEADY,), (LoadError("b.py", 1, "no"),), broken_files={"b.py": ("test",)})
    submit(database, "broken", broken, keep_going=True)
    assert left_by_clean(database) == [1, 2]
    with database.connect() as db:
        triggering.trigger(db, "steady", manual("open"))
        submit(database, "mended")
        assert left_by_clean(database) == [1, 2, 3]
        db.execute(sa.delete(history.runs))
    assert left_by_clean(database) == [3]


def test_a_submission_and_a_new_run_beside_it_lose_nothing(empty_url):
    database = Postgres(empty_url, pool_size=4, timeouts=False)
    schema.migrate(database)

    def cleaning_waits(text):
        query = "SELECT 1 FROM pg_stat_activity WHERE query LIKE %s AND pid != pg_backend_pid()"
        with database.connect() as db:
            return db.exec_driver_sql(query, (text,)).first()

    first = submit(database, "first")
    with ThreadPoolExecutor(1) as others:
        with database.transaction() as db:
            read_early = dags.get(db, "test").dag_version_id
            submit(database, "second")
            left = others.submit(left_by_clean, database)
            wait_for(lambda: cleaning_waits("%virtualxid%") or left.done())
            row = {"dag_id": "test", "run_id": "late", "run_type": RunType.MANUAL}
            pinned = sa.insert(history.runs).values(dag_version_id=read_early, run_after=LATER)
            db.execute(pinned, row)
        assert left.result(timeout=30) == [1, 2]

    # The files of the first version come back after a sweep has found them unused.
    with database.transaction() as db:
        db.execute(sa.delete(history.runs))
        assert version_needs.delete(db, version_needs.OldVersion(first.id, first.bundle_id))
        sweep = archives.Sweep(db)
        assert sweep.step(db)
    submit(database, "first")
    with database.transaction() as db:
        assert not sweep.step(db)
    assert left_by_clean(database) == [3]
    database.close()


@pytest.mark.parametrize("reloads", [0, 2])
def test_cleaning_does_not_lead_a_rollback_to_the_version_that_was_rolled_back(database, reloads):
    def again(text, **origin):
        with database.transaction() as db:
            pk = bundles.add_version(db, good.bundle_id, good.code, "team", **origin)
            found = VersionLoaded(LoadReport((STEADY, dag(task(text)))))
            activation.finish_load(db, LoadVersion(pk), found)
        return pk

    with database.connect() as db:
        older = submit(database, "older")
        triggering.trigger(db, "test", manual("on_older"))
        good, _ = submit(database, "good"), submit(database, "bad")
        triggering.trigger(db, "test", manual("on_bad"))
        current = again("good", rollback_to=good.id)
        for number in range(reloads):
            current = again(f"good{number}", reload_of=current)
        for _ in range(2):
            assert submitting._rollback_target(db, dags.get(db, "test"), None).id == older.id
            left_by_clean(database)
