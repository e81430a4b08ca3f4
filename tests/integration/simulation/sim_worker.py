"""A worker that uses the real lease and the real requests, one small step at a time."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from sim_world import Broken

from orchestrator.core.errors import Conflict, Unreachable
from orchestrator.core.scheduling.worker_health import WorkerProblem
from orchestrator.core.states import Ending
from orchestrator.protocol.cluster.attempts import (
    Claim,
    ClaimAttempt,
    ClearXComs,
    GiveBackClaim,
    ReportOutcome,
)
from orchestrator.protocol.cluster.heartbeats import (
    AbandonClaims,
    Beat,
    WorkerIdentity,
    WorkerStatus,
)
from orchestrator.protocol.cluster.task_data import WriteXCom
from orchestrator.protocol.notices import Outcome
from orchestrator.services.workers.handlers import Sender
from orchestrator.services.workers.service import Batch
from workers.lease import Lease

LEASE_SECONDS = 6
ENDINGS = [Ending.SUCCESS] * 6 + [Ending.FAILED] * 2 + [Ending.SKIPPED, Ending.RESCHEDULE]
PUSHED = "pushed"  # the key of an XCom that each attempt writes twice, last with its claim


@dataclass(eq=False)
class Slot:
    message: object
    key: str
    term: int
    claim: Claim | None = None
    writes: list = field(default_factory=list)  # still to be made
    ends_at: float | None = None  # set once its process has started
    outcome: Outcome | None = None
    died: bool = False
    refused: bool = False


class Worker:
    def __init__(self, world, gateway, name, graphs):
        self.world, self._gateway, self._graphs = world, gateway, graphs
        self.me = WorkerIdentity(name, name, "host", ("default",), 2, LEASE_SECONDS)
        self.lease = Lease(LEASE_SECONDS, self._tell_guard, lambda: world.time)
        self.slots = []
        self.frozen_until = self.no_gateway_until = self.no_broker_until = 0.0
        self.unwell_until = 0.0
        self._broken_versions = set()
        self._guard_deadline = 0.0
        self._numbers = count(1)

    def _tell_guard(self, deadline):
        self._guard_deadline = deadline

    def guard(self):
        if self.world.time >= self._guard_deadline:
            self.kill_all()

    def kill_all(self):
        for slot in self.slots:
            self._kill(slot)

    def _kill(self, slot):
        if slot.ends_at is not None and slot.outcome is None:
            self.world.end_process(slot.claim)
            slot.outcome, slot.died = Outcome(Ending.FAILED, "killed"), True

    def _call(self, request):
        if self.world.time < self.no_gateway_until:
            raise Unreachable("cut off")
        return self._gateway.send(Batch(Sender(self.me.id, token_id=1), [request]))[0]

    def beat(self):
        world = self.world
        if world.broker_is_up and world.time >= self.no_broker_until:
            world.broker_beats[self.me.id] = next(self._numbers)
            self.lease.renew(world.time, by_cluster=False)
        if world.time >= self.unwell_until:
            self._broken_versions.clear()
        problems = tuple(
            WorkerProblem("its disk is full", version) for version in sorted(self._broken_versions)
        )
        with suppress(Unreachable):
            answer = self._call(
                Beat(self.me, WorkerStatus.CONSUMING, next(self._numbers), problems)
            )
            self.lease.renew(world.time, by_cluster=True)
            for slot in self.slots:
                unwanted = slot.claim and not answer.claims.get(slot.key)
                if unwanted and not world.unlucky(0.5):  # it may take its time to die
                    self._kill(slot)
            if forgotten := answer.claims.keys() - {slot.key for slot in self.slots}:
                self._call(AbandonClaims(frozenset(forgotten)))

    def work(self):
        world, term = self.world, self.lease.term()
        can_take = term is not None and world.time >= self.no_broker_until
        while can_take and len(self.slots) < self.me.slots and (message := world.receive()):
            self.slots.append(Slot(message, f"{self.me.id}/{next(self._numbers)}", term))
        for slot in list(self.slots):
            with suppress(Unreachable):
                while not world.unlucky(0.2) and self._advance(slot):
                    pass

    def _advance(self, slot):
        """True if there is a next step to take at once."""
        world = self.world
        if slot.claim is None:
            slot.claim = self._call(ClaimAttempt(*slot.message[:2], slot.key, self.me.name))
            if slot.claim:
                slot.writes = self._writes_of(slot.claim)
                return True
        elif slot.ends_at is None and not slot.refused and self._can_start(slot):
            world.start_process(slot.claim)
            slot.ends_at = world.time + (world.rng.choice([0, 0, 2, 9]) if world.stormy else 0)
            return True
        elif slot.ends_at is None:
            slot.refused = True
            self._give_back(slot.claim)
        elif slot.outcome is None and slot.writes:
            with suppress(Conflict):  # it is no longer wanted, and will be told
                self._call(slot.writes[0])
            del slot.writes[0]
            return True
        elif slot.outcome is None:
            if world.time < slot.ends_at:
                return False
            slot.outcome = self._finish(slot.claim)
            return True
        else:
            self._report(slot)
        self.slots.remove(slot)
        return False

    def _writes_of(self, claim):
        pushes = [WriteXCom(claim.hold, PUSHED, value, None) for value in ("early", claim.claim)]
        return [ClearXComs(claim.hold), *pushes] if claim.starts_over else pushes

    def _report(self, slot):
        nothing_else = {"rendered": None, "masked_xcoms": {}, "secrets": [], "log": {}}
        ending = {"outcome": slot.outcome, "died": slot.died, "cut_short": slot.died}
        self._call(ReportOutcome(hold=slot.claim.hold, release=True, **ending, **nothing_else))

    def _give_back(self, claim):
        raw = self.world.database.raw
        wanted = "SELECT 1 FROM task_instances WHERE claim = ? AND token IS NOT NULL"
        was_held = raw.execute(wanted, (claim.claim,)).fetchone()
        self._call(GiveBackClaim(claim.hold))
        spent = "SELECT 1 FROM task_instances WHERE id = ? AND tries = ? AND state = 'scheduled'"
        key = (claim.instance_id, claim.task.tries)
        if was_held and not claim.reschedules and raw.execute(spent, key).fetchone():
            raise Broken(f"unwell: {claim.task.task_id} was given back, and still spent a try")

    def _can_start(self, slot):
        if self.world.time < self.unwell_until:
            version = "SELECT dag_version_id FROM runs WHERE id = ?"
            self._broken_versions.update(
                *self.world.database.raw.execute(version, (slot.claim.run_pk,))
            )
            return False
        return self.lease.term() == slot.term

    def _finish(self, claim):
        rng, graph = self.world.rng, self._graphs[claim.run_pk]
        ending = rng.choice(ENDINGS)
        self.world.end_process(claim, ending)
        if ending is not Ending.SUCCESS:
            return Outcome(ending, claim.claim, delay=rng.choice([0, 2]))
        task_id = claim.task.task_id
        children = graph.children[task_id] if graph.tasks[task_id].skips else ()
        skip = tuple(child for child in children if rng.random() < 0.5 and child != "teardown")
        return Outcome(ending, claim.claim, length=rng.randint(0, 2), skip=skip)
