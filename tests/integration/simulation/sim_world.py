"""The real coordinator and store, on a clock, a network and workers that a seed controls."""

import random
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import sqlalchemy as sa
from support.specs import DATE

from orchestrator.core.errors import Unreachable
from orchestrator.core.scheduling.worker_health import BrokerHeartbeats
from orchestrator.store.db.sqlite import Sqlite
from orchestrator.store.db.tables import metadata


class Broken(AssertionError):
    """A promise does not hold."""


class FlakyDatabase(Sqlite):
    """A transaction may fail before its commit, or commit and lose its reply."""

    def __init__(self):
        self.world, self._is_reliable = None, False
        super().__init__(clock=lambda: DATE + timedelta(seconds=self.world.time))
        self.kept = self.engine.connect()
        self.raw = self.kept.connection.driver_connection

    def wipe(self):
        with super().connect() as db:
            for table in reversed(metadata.sorted_tables):
                db.execute(sa.delete(table))

    @contextmanager
    def transaction(self, *, notify=False):
        world = self.world
        with super().transaction() as db:
            yield db
            if world.unlucky(0.02):
                raise Unreachable("lost before the commit")
        if world.unlucky(0.03):
            raise Unreachable("the reply was lost")

    @contextmanager
    def connect(self):
        if self.world and self.world.time < self.world.database_back_at and not self._is_reliable:
            raise Unreachable("away")
        with super().connect() as db:
            yield db

    @contextmanager
    def reliable(self):
        self._is_reliable = True
        try:
            with super().transaction() as db:
                yield db
        finally:
            self._is_reliable = False


class World:
    def __init__(self, seed, database):
        self.rng = random.Random(seed)
        self.time = 0.0
        self.stormy = True
        self.database = database
        self.database_back_at = self.broker_back_at = 0.0
        self.messages = []  # each with the time from which it can be delivered
        self.broker_beats = {}
        # What really happened, which the database is checked against.
        self.alive = {}  # the claim of each instance's living process
        self.starts = Counter()
        self.finished = {}  # by claim: how its process really ended
        self.trace = []
        database.world = self
        database.wipe()

    def unlucky(self, chance):
        return self.stormy and self.rng.random() < chance

    @property
    def broker_is_up(self):
        return self.time >= self.broker_back_at

    def send(self, outbox):
        for message in outbox.messages:
            if self.broker_is_up and not self.unlucky(0.1):
                for _ in range(1 + self.unlucky(0.15)):
                    delay = self.rng.uniform(0, 12) if self.unlucky(0.15) else 0
                    self.messages.append((self.time + delay, message))

    def beats(self):
        return BrokerHeartbeats(self.time, dict(self.broker_beats)) if self.broker_is_up else None

    def receive(self):
        due = [entry for entry in self.messages if entry[0] <= self.time]
        if not (due and self.broker_is_up):
            return None
        self.messages.remove(entry := self.rng.choice(due))
        return entry[1]

    def flush_broker(self):
        self.messages.clear()
        self.broker_beats.clear()

    def start_process(self, claim):
        if claim.instance_id in self.alive:
            raise Broken(f"promise 3: two attempts of {claim.task.task_id} are alive at once")
        self.alive[claim.instance_id] = claim.claim
        self.starts[claim.instance_id] += not claim.reschedules
        self.trace.append((round(self.time, 3), claim.task.task_id, claim.task.map_index))

    def end_process(self, claim, ending=None):
        if self.alive.get(claim.instance_id) == claim.claim:
            del self.alive[claim.instance_id]
            self.finished[claim.claim] = ending
