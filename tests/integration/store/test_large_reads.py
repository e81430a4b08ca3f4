"""Threads take turns at large texts, and none keeps its turn while it waits for a connection."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import sqlalchemy as sa

from orchestrator.store.db import large_reads
from orchestrator.store.db.postgres import Postgres


def test_a_reader_whose_place_in_the_pool_is_taken_holds_up_no_other(empty_url, monkeypatch):
    monkeypatch.setattr(large_reads, "_LARGE_BYTES", 1)
    query, text = sa.select(sa.literal(1)), sa.literal("large")
    has_connection = threading.Event()
    with closing(Postgres(empty_url, pool_size=1)) as database, ThreadPoolExecutor(1) as threads:

        def read_too():
            with database.connect() as db:
                has_connection.set()
                return large_reads.read(db, query, text)

        with database.connect() as db:
            other, roll_back = threads.submit(read_too), db.rollback
            # Between giving up its connection and asking for a new one, it is overtaken.
            monkeypatch.setattr(db, "rollback", lambda: has_connection.wait(60) and roll_back())
            assert large_reads.read(db, query, text) == [(1, "large")]
        assert other.result() == [(1, "large")]
