import secrets

import pytest
from support.stepped_coordinator import SteppedCoordinator

from orchestrator.standalone.servers.postgres import StandalonePostgres
from orchestrator.store import schema
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.db.sqlite import Sqlite


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with StandalonePostgres(tmp_path_factory.mktemp("postgres")) as running:
        yield running


@pytest.fixture
def stepped():
    with SteppedCoordinator().opened() as opened:
        yield opened


@pytest.fixture
def empty_url(server):
    name, admin = f"test_{secrets.token_hex(4)}", Postgres(server.url, timeouts=False)
    with admin.connect() as db:
        db.exec_driver_sql(f"CREATE DATABASE {name}")
    admin.close()
    return f"{server.url.rpartition('/')[0]}/{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    if request.param == "sqlite":
        made = Sqlite()
    else:
        made = Postgres(request.getfixturevalue("empty_url"), pool_size=2, timeouts=False)
        schema.migrate(made)
    yield made
    made.close()
