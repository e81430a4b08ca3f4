"""What a pool of connections to Postgres does after one of them has failed."""

from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa

from orchestrator.core.errors import Unreachable
from orchestrator.store import events, schema
from orchestrator.store.cluster import leadership
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.runs import logs
from orchestrator.store.runs.logs import LogWriter

END_THE_OTHERS = """
    SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid != pg_backend_pid()
"""
WRITES = {
    "on the driver": lambda db: leadership.renew(db, 1),
    "through SQLAlchemy": lambda db: leadership.resign(db, 1),
}


@pytest.fixture(scope="module")
def url(server):
    with closing(Postgres(server.url, timeouts=False)) as database, database.connect() as db:
        db.exec_driver_sql("CREATE DATABASE pooling")
    return f"{server.url.rpartition('/')[0]}/pooling"


@pytest.fixture
def admin(url):
    with closing(Postgres(url, timeouts=False)) as database:
        schema.migrate(database)
        with database.connect() as db:
            yield db


@pytest.fixture
def pool(url, admin):
    with closing(Postgres(url, pool_size=3, timeouts=False, prepare=True)) as database:
        yield database


def use_all(pool, write):
    with ExitStack() as stack:
        for _ in range(3):
            write(stack.enter_context(pool.transaction()))


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_one_lost_connection_renews_them_all(pool, admin, write):
    use_all(pool, write)
    admin.exec_driver_sql(END_THE_OTHERS)
    with pytest.raises(Unreachable), pool.transaction() as db:
        write(db)
    use_all(pool, write)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_connection_that_cannot_write_is_not_kept(pool, admin, write):
    """As after a failover, while the name still leads to the old primary."""
    admin.exec_driver_sql("ALTER DATABASE pooling SET default_transaction_read_only = on")
    try:
        with pytest.raises(Unreachable, match="read-only"), pool.transaction() as db:
            write(db)
    finally:
        admin.exec_driver_sql("ALTER DATABASE pooling RESET default_transaction_read_only")
    use_all(pool, write)


def test_a_transaction_that_fails_leaves_nothing_to_the_next(pool):
    for _ in range(8):  # enough for its statements to be prepared
        with pytest.raises(sa.exc.IntegrityError), pool.transaction() as db:
            events.add(db, events.Kind.DAG)
            logs.append(db, LogWriter(404, 1, "claim"), {0: b"of no task"})
        with pytest.raises(KeyboardInterrupt), pool.transaction() as db:
            events.add(db, events.Kind.DAG)
            raise KeyboardInterrupt
        with pool.transaction() as db:
            assert events.drain(db) == []
