"""DAGs that were stored before their summary held a display name."""

from support.specs import dag, task
from support.stored import install_up_to_0018, migrate_to

from orchestrator.store import schema
from orchestrator.store.bundles import dags
from orchestrator.store.db.postgres import Postgres


def test_lists_have_their_display_names_after_the_upgrade(empty_url):
    named = dag(task("t"), dag_id="named", display_name="Übersicht: 100% 'new'")
    plain = dag(task("t", display_name="Only its task has one"), dag_id="plain")
    database = Postgres(empty_url, timeouts=False)
    with database.transaction() as db:
        migrate_to(db, "0013")
        install_up_to_0018(db, named, plain)
        db.exec_driver_sql("UPDATE dags SET summary = summary::jsonb - 'display_name'")
    schema.migrate(database)
    with database.connect() as db:
        names = {each.dag_id: each.summary.display_name for each in dags.list_all(db)}
    assert names == {"named": named.display_name, "plain": None}
