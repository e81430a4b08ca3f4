import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from orchestrator.store import schema
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.db.tables import metadata
from orchestrator.store.secrets.cipher import new_key

SERVICES = ["coordinator", "server"]
CONSTRAINTS = """
    SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
    WHERE connamespace = 'public'::regnamespace AND conname NOT LIKE 'orchestrator_schema%%'
    UNION SELECT indexname, indexdef FROM pg_indexes
    WHERE schemaname = 'public' AND tablename != 'orchestrator_schema'
"""


def test_the_migrations_make_exactly_the_tables_that_the_code_defines(empty_url):
    database = Postgres(empty_url, timeouts=False)
    schema.migrate(database)
    with database.connect() as db:
        context = MigrationContext.configure(db, opts={"version_table": "orchestrator_schema"})
        assert compare_metadata(context, metadata) == []
        migrated = set(db.exec_driver_sql(CONSTRAINTS))
        metadata.drop_all(db)
        metadata.create_all(db)
        assert migrated == set(db.exec_driver_sql(CONSTRAINTS))


@pytest.fixture
def service(orchestrator, empty_url):
    return orchestrator.given(
        ORCHESTRATOR_DATABASE_URL=empty_url.replace("postgresql:", "postgres:"),
        ORCHESTRATOR_BROKER_URL="redis://127.0.0.1:1/0",
        ORCHESTRATOR_SECRET_KEY=new_key(),
    )


def test_two_migrations_at_once_both_succeed(service):
    both = [service.start("db", "migrate") for _ in range(2)]
    assert [process.communicate()[1] for process in both] == ["", ""]
    assert "up to date" in service("db", "migrate").out


def test_services_refuse_an_older_schema_and_say_what_to_run(service):
    for name in SERVICES:
        assert "orchestrator db migrate" in service(name, code=2).err


def test_services_and_migrate_refuse_a_newer_schema(service, empty_url):
    service("db", "migrate")
    with Postgres(empty_url, timeouts=False).connect() as db:
        db.exec_driver_sql("UPDATE orchestrator_schema SET version_num = '9999'")
    for command in ([name] for name in SERVICES):
        assert "Upgrade orchestrator" in service(*command, code=2).err
    assert "Upgrade orchestrator" in service("db", "migrate", code=2).err
