"""A Variable that is set while a version of a bundle is being made current."""

from concurrent.futures import ThreadPoolExecutor

from support.command import wait_for
from support.specs import dag, task
from support.stored import install

from orchestrator.services.bundles import load_requests
from orchestrator.store import schema
from orchestrator.store.bundles import bundles
from orchestrator.store.cluster import jobs
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.secrets import cipher, variables

CIPHER = cipher.Cipher(cipher.new_key())


def test_only_a_variable_that_the_bundle_reads_waits_and_no_change_is_missed(empty_url):
    database = Postgres(empty_url, pool_size=3, timeouts=False)
    schema.migrate(database)

    def set_variable(key):
        with database.transaction() as db:
            variables.put(db, CIPHER, key, "new", None)
            load_requests.reload_readers(db, [key])

    def someone_waits():
        with database.connect() as db:
            return db.exec_driver_sql("SELECT 1 FROM pg_locks WHERE NOT granted").first()

    def take_reloads():
        with database.connect() as db:
            count = jobs.count(db)
            db.exec_driver_sql("DELETE FROM jobs")
            return count

    spec = dag(task("only"))
    with database.transaction() as db:
        bundle_id = install(db, spec, read={"old": None}).bundle_id
    with ThreadPoolExecutor(1) as others:
        with database.transaction() as db:
            bundles.lock_all(db)
            bundles.lock(db, bundle_id)
            others.submit(set_variable, "unrelated").result(timeout=30)
            related = others.submit(set_variable, "old")
            wait_for(someone_waits)
            install(db, spec, digest="second", read={"old": None})
        related.result(timeout=30)
        assert take_reloads() == 1

        # No stored version reads these yet. One is set before the check, and one after it.
        for key in ("early", "late"):
            with database.transaction() as db:
                if key == "early":
                    others.submit(set_variable, key).result(timeout=30)
                install(db, spec, digest=key, read={key: None})
                if key == "late":
                    related = others.submit(set_variable, key)
                    wait_for(someone_waits)
            related.result(timeout=30)
            assert take_reloads() == 1
    database.close()
