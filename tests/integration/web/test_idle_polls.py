"""A page that asks again is made again only if it may have changed, and then always."""

import asyncio
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
from support.command import wait_for
from support.specs import dag, task
from support.stored import install, manual

from orchestrator.core.permissions import Role
from orchestrator.core.states import RunState
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity, WorkerStatus
from orchestrator.services.cluster import monitoring
from orchestrator.services.context import Cluster
from orchestrator.services.runs import triggering
from orchestrator.standalone.servers.postgres import StandalonePostgres
from orchestrator.store import schema
from orchestrator.store.access import tokens
from orchestrator.store.cluster import changes, leadership, workers
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.runs import runs
from orchestrator.store.secrets.cipher import Cipher, new_key
from orchestrator.web.app import create_app
from orchestrator.web.pages import idle_polls

WORKER = WorkerIdentity("w:1", "w", "host", ("default",), 4, 300)


class Server:
    """Counts the pages that it makes."""

    def __init__(self, database, runner):
        self.database, self._runner, self.made = database, runner, 0
        cluster = Cluster(database, Cipher(new_key()), "redis://unused", lambda *_: None)
        app = create_app(cluster)

        async def counting(*arguments):
            self.made += 1
            await app(*arguments)

        self._app = idle_polls.IdlePolls(counting, partial(monitoring.read_stamp, cluster))

    def sql(self, statement):
        with self.database.connect() as db:
            db.exec_driver_sql(statement)

    def get(self, path, token, etag):
        sent = []

        async def send(message):
            sent.append(message)

        headers = [(b"authorization", f"Bearer {token}".encode()), (b"if-none-match", etag)]
        scope = {"type": "http", "method": "GET", "path": path, "raw_path": path.encode()}
        scope |= {"query_string": b"", "headers": headers, "server": ("server", 80)}
        self._runner.run(self._app(scope, asyncio.Event().wait, send))
        self._runner.run(asyncio.sleep(0.005))  # for a look that nobody waits for
        return sent[0]["status"], dict(sent[0]["headers"]).get(b"etag"), sent[1].get("body", b"")


class Page:
    def __init__(self, server, path, name="reader", team="team"):
        self._server, self._path, self.etag = server, path, b""
        with server.database.connect() as db:
            self.token = tokens.create(db, name, Role.VIEWER, team, None)

    def poll(self):
        status, self.etag, body = self._server.get(self._path, self.token, self.etag or b"")
        if status == 200:
            self.text = body.decode()
        return status

    def is_spared(self):
        before = self._server.made
        return self.poll() == 304 and self._server.made == before

    def settled(self):
        wait_for(self.is_spared)
        return self


@pytest.fixture
def database(empty_url):
    with closing(Postgres(empty_url, pool_size=3)) as made:
        schema.migrate(made)
        yield made


@pytest.fixture
def pages(database, monkeypatch):
    monkeypatch.setattr(idle_polls, "_BETWEEN_LOOKS_SECONDS", 0)
    monkeypatch.setattr(idle_polls, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(idle_polls, "_QUARTER_HOUR", 10**10)
    with database.transaction() as db:
        install(db, dag(task("a")))
    with asyncio.Runner() as runner:
        yield Server(database, runner)


def test_the_very_next_poll_shows_a_change_and_only_to_its_own_reader(pages):
    page = Page(pages, "/dags").settled()
    with pages.database.connect() as db:
        for number in (1, 2):
            workers.beat(db, WORKER, WorkerStatus.CONSUMING, number)
            assert page.is_spared() == (number == 2)
            page.settled()
    pages.sql("UPDATE dags SET problem = 'it is broken'")
    assert page.poll() == 200 and "it is broken" in page.text
    page.settled()
    assert pages.get("/dags", "guessed", page.etag)[0] == 401
    pages.sql("UPDATE tokens SET expires_at = clock_timestamp() + interval '0.5 s'")
    wait_for(lambda: page.poll() == 401)


def test_a_page_that_the_clock_changes_is_made_again(pages):
    page, grid = Page(pages, "/dags"), Page(pages, "/dags/test/grid", "other")
    with pages.database.transaction() as db:
        pk = triggering.trigger(db, "test", manual("r")).pk
        runs.set_state(db, pk, RunState.RUNNING)
    page.settled()
    assert not any(grid.is_spared() for _ in range(4))
    day_ago = "clock_timestamp() - interval '23:59:59'"
    pages.sql(f"UPDATE runs SET state = 'failed', ended_at = {day_ago}")
    wait_for(lambda: page.poll() and "failed in 24 h" not in page.text and page.is_spared())
    grid.settled()


def test_a_stamp_moves_with_commits_and_lapses_and_not_with_signs_of_life(database):
    with database.connect() as db:
        stamps = []

        def has_moved():
            stamps.append(changes.read_stamp(db, stamps[-1] if stamps else None))
            return len(stamps) == 1 or stamps[-1] != stamps[-2]

        epoch = leadership.acquire(db, "me")
        workers.beat(db, WORKER, WorkerStatus.CONSUMING, 1)
        assert has_moved()
        leadership.renew(db, epoch)
        workers.beat(db, WORKER, WorkerStatus.CONSUMING, 2)
        db.exec_driver_sql("UPDATE jobs SET claim = NULL")
        assert not has_moved()
        workers.beat(db, WORKER, WorkerStatus.DRAINING, 3)
        assert has_moved()
        with database.transaction() as other:
            tokens.create(other, "brief", Role.VIEWER, None, timedelta(seconds=0.5))
            assert has_moved() and stamps[-1] is None
        assert has_moved() and stamps[-1]
        wait_for(lambda: has_moved() is not None and stamps[-1].lapsed == 1)
        db.exec_driver_sql("UPDATE leader SET renewed_at = renewed_at - interval '1 min'")
        assert has_moved() and stamps[-1].lapsed == 2
        leadership.renew(db, epoch)
        assert has_moved() and stamps[-1].writes > stamps[-2].writes


def test_no_stamp_outlasts_a_start_of_postgres_and_a_standby_has_none(tmp_path):
    def stamp():
        with closing(Postgres(own.url)) as database, database.connect() as db:
            return changes.read_stamp(db, None)

    with StandalonePostgres(tmp_path, {"fsync": "off"}) as own:
        with closing(Postgres(own.url)) as database:
            schema.migrate(database)
        before = stamp()
        own.stop()
        own.start()  # as it might from a snapshot, with other rows behind the same count
        assert before and stamp() not in (before, None)
        own.stop()
        (tmp_path / "data" / "standby.signal").touch()
        own.start()
        assert stamp() is None
