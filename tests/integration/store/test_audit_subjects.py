"""Entries from before the audit trail had columns for a DAG and a run."""

from support.stored import migrate_to

from orchestrator.core.listing import Page
from orchestrator.store import schema
from orchestrator.store.access import audit
from orchestrator.store.db.postgres import Postgres

OLD = {
    ("pause", "etl"): ("etl", None),
    ("trigger", "etl/night"): ("etl", "night"),
    ("transfer", "etl"): ("etl", None),
    ("transfer", "sales/shop"): (None, None),
    ("submit", "sales/shop"): (None, None),
    ("clean", "all DAGs"): (None, None),
    ("set variable", "a, b, cc"): (None, None),
}


def test_they_get_their_dag_and_are_found_by_any_name_that_they_list(empty_url):
    database = Postgres(empty_url, timeouts=False)
    with database.transaction() as db:
        migrate_to(db, "0014")
        add = "INSERT INTO audit (at, actor, action, target) VALUES (now(), 'ann', %s, %s)"
        db.exec_driver_sql(add, list(OLD))
    schema.migrate(database)
    with database.connect() as db:
        entries = audit.find(db, audit.Filter(), Page())
        assert {(e.action, e.target): (e.dag_id, e.run_id) for e in entries} == OLD
        counts = [audit.count(db, audit.Filter(target=name)) for name in ("a", "b", "c", "etl")]
        assert counts == [1, 1, 0, 3]
