"""The real coordinator, a step at a time, with the test in the place of its workers."""

from contextlib import closing, contextmanager
from datetime import timedelta

from support.specs import DATE
from support.stepped_side_work import SharedConnection

from orchestrator.coordinator.service import Coordinator
from orchestrator.core.states import Ending
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity, WorkerStatus
from orchestrator.protocol.notices import Outcome
from orchestrator.services.runs import triggering
from orchestrator.services.runs.triggering import RunRequest
from orchestrator.store.cluster import workers
from orchestrator.store.db.sqlite import Sqlite
from orchestrator.store.db.tables.coordination import leader
from orchestrator.store.runs import attempts, commands, instances, runs

WORKER = WorkerIdentity("w:1", "w", "host", ("default",), 2, 30)


class SteppedCoordinator:
    def __init__(self):
        self.messages, self._days, self._ticks = [], 1000, 0
        self.side = None

    @contextmanager
    def opened(self):
        with closing(Sqlite(clock=self._tick)) as database, database.connect() as self.db:
            self.database = database
            self.restart()
            workers.beat(self.db, WORKER, WorkerStatus.CONSUMING, 1)
            yield self

    def restart(self):
        """A coordinator that remembers nothing takes over."""
        self.db.execute(leader.update().values(holder=None))
        self.run_once = Coordinator(
            self.database, self, side=self.side, clock=lambda: self._days * 86400.0
        ).run_once

    def work_beside_steps(self):
        self.side = SharedConnection(self.db)
        self.restart()

    def _tick(self):
        self._ticks += 1
        return DATE + timedelta(days=self._days, microseconds=self._ticks)

    def send(self, outbox):
        self.messages += outbox.messages

    def beats(self):
        return None

    def settle(self):
        assert any(self.run_once() > 0.1 for _ in range(50)), "it never rests"

    def let_a_day_pass(self):
        self.settle()
        self._days += 1
        self.settle()

    def claim(self):
        """What the oldest message that still counts gives, if there is one."""
        self.settle()
        while self.messages:
            sent = self.messages.pop(0)
            who = {"claim": sent.token, "worker_id": WORKER.id, "worker": WORKER.name}
            if claim := attempts.claim(self.db, sent.instance_id, sent.token, **who):
                return claim
        return None

    def end(self, claim, ending=Ending.SUCCESS, **more):
        attempts.end(self.db, claim, Outcome(ending, **more), died=False)

    def trigger(self, day, dag_id="test"):
        request = RunRequest(run_id=f"day{day}", logical_date=DATE + timedelta(days=day))
        return triggering.trigger(self.db, dag_id, request)

    def command(self, run, command):
        command_id = commands.add(self.db, run.pk, command, "someone")
        self.settle()
        return commands.result(self.db, command_id)

    def state(self, run):
        return runs.by_pk(self.db, run.pk).info.state

    def states(self, run):
        self.settle()
        return {instance.name: instance.state for instance in instances.load(self.db, run.pk)}
