"""The real service behind servers and a network that lose, delay and double what they carry."""

from contextlib import suppress

from orchestrator.core.errors import OrchestratorError, Unreachable
from orchestrator.services.workers.service import WorkerService
from orchestrator.store.secrets.cipher import Cipher, new_key


class Gateway:
    def __init__(self, world):
        self._world = world
        self._service = WorkerService(world.database, Cipher(new_key()))
        self._back_at = [0.0, 0.0]  # for each server
        self._late = []  # batches that are still on their way, each with when it arrives

    def kill_server(self, until):
        self._back_at[self._world.rng.randrange(2)] = until

    def kill_all_servers(self, until):
        self._back_at = [until] * 2

    def send(self, batch):
        """A server that dies during a call is the database's lost commit, or its lost reply."""
        world = self._world
        if world.time < world.rng.choice(self._back_at) or world.unlucky(0.03):
            raise Unreachable("the request was lost")
        if world.unlucky(0.15):
            self._late.append((world.time + world.rng.uniform(0, 12), batch))
            if world.unlucky(0.3):  # else it is a copy that is late
                raise Unreachable("no answer in time")
        answers = self._answer(batch)
        if world.unlucky(0.03):
            raise Unreachable("the answer was lost")
        return answers

    def _answer(self, batch):
        """As a server does: in one commit with what else has arrived, or else alone."""
        if batch.can_share_a_commit and (others := self._arrived(only_sharing=True)):
            try:
                return self._service.answer_together([*others, batch])[-1]
            except OrchestratorError:
                self._late += [(0.0, other) for other in others]
        return self._service.answer(batch)

    def deliver_late(self):
        for batch in self._arrived():
            with suppress(OrchestratorError):
                self._service.answer(batch)

    def _arrived(self, only_sharing=False):
        def is_due(at, batch):
            return at <= self._world.time and (batch.can_share_a_commit or not only_sharing)

        due = [entry[1] for entry in self._late if is_due(*entry)]
        self._late = [entry for entry in self._late if not is_due(*entry)]
        return due
