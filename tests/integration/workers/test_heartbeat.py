"""A worker's beats to the cluster."""

import threading
from contextlib import closing

from support.command import wait_for

from orchestrator.protocol.cluster.heartbeats import WorkerIdentity
from orchestrator.services.workers.service import LocalCluster
from orchestrator.store.cluster import workers
from orchestrator.store.db.sqlite import Sqlite
from orchestrator.store.secrets.cipher import Cipher, new_key
from workers.execution.active_attempts import ActiveAttempts
from workers.heartbeat import Heartbeat
from workers.lease import Lease


def test_a_worker_that_stops_in_the_middle_of_a_beat_still_signs_off():
    started, beating, stopped = (threading.Event() for _ in range(3))

    def wait_while_held(deadline):
        if started.is_set():
            beating.set()
            stopped.wait()

    def roster():
        with database.connect() as db:
            return workers.list_all(db)

    with closing(Sqlite()) as database:
        me = WorkerIdentity("w:1", "w", "host", ("default",), 2, 30)
        heartbeat = Heartbeat(
            LocalCluster(database, Cipher(new_key()), me.id),
            me,
            Lease(30, wait_while_held),
            ActiveAttempts(),
            ActiveAttempts(),
            tuple,
            on_answer=id,
            on_dismissal=id,
        )
        heartbeat.start()
        assert roster()
        started.set()
        heartbeat.beat_now()
        beating.wait()
        heartbeat.sign_off(0)
        stopped.set()
        wait_for(lambda: not roster(), "the worker to sign off")
