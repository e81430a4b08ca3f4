"""A deterministic simulation of the coordinator and the gateway under faults.

python tests/integration/simulation/simulate.py --seeds 10000
"""

import argparse
import logging
import sys
from contextlib import suppress
from datetime import timedelta
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import pytest
from msgspec.structs import replace
from sim_gateway import Gateway
from sim_promises import Auditor
from sim_worker import Worker
from sim_world import Broken, FlakyDatabase, World
from support.specs import DATE, dag, random_dag, task
from support.stepped_side_work import SharedConnection, treat_as_large
from support.stored import install, manual

from orchestrator.coordinator.service import Coordinator
from orchestrator.core.errors import Unreachable
from orchestrator.core.run_commands.commands import Cancel, Clear, Mark, Selection
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.schedule import Delta, DeltaIntervals, Schedule
from orchestrator.core.states import TaskState
from orchestrator.services.runs import triggering
from orchestrator.store.bundles import dags
from orchestrator.store.runs import commands

STORM_SECONDS = 30
CALM_SECONDS = 400


class _GraphOfRun(dict):
    def __init__(self, raw, specs):
        self._raw, self._graphs = raw, {spec.dag_id: Graph(spec) for spec in specs}

    def __missing__(self, pk):
        (dag_id,) = self._raw.execute("SELECT dag_id FROM runs WHERE id = ?", (pk,)).fetchone()
        return self._graphs[dag_id]


def _between_setup_and_teardown(spec):
    work = (replace(each, upstream=each.upstream or ("setup",)) for each in spec.tasks)
    above = ("setup", *(each.task_id for each in spec.tasks))
    teardown = task("teardown", *above, rule="all_done_setup_success", is_teardown=True)
    return replace(spec, tasks=(task("setup", is_setup=True), *work, teardown))


class Simulation:
    def __init__(self, seed, database):
        self.world = world = World(seed, database)
        self.rng = rng = world.rng
        every_ten = DeltaIntervals(Delta(10))
        self.schedule = Schedule(every_ten, None, DATE, DATE + timedelta(seconds=10), catchup=True)
        self.spec = random_dag(rng, 6, max_active_tasks=rng.randint(1, 4), max_active_runs=2)
        if rng.random() < 0.5:
            self.spec = _between_setup_and_teardown(self.spec)
        timed = dag(task("tick"), dag_id="timed", schedule=self.schedule, max_active_runs=1)
        with database.reliable() as db:
            install(db, self.spec, timed)
            dags.set_paused(db, "timed", False)
            dags.set_paused(db, "test", False)
        self.graphs = _GraphOfRun(database.raw, [self.spec, timed])
        self.auditor = Auditor(world, self.graphs)
        self.gateway = Gateway(world)
        self._names = (f"n{number}" for number in count())
        self.workers = [self._new_worker() for _ in range(2)]
        self.coordinators = {self._new_coordinator(): 0.0 for _ in range(2)}  # frozen until
        self.accepted = set()

    def _new_worker(self):
        return Worker(self.world, self.gateway, next(self._names), self.graphs)

    def _new_coordinator(self):
        world = self.world
        side = SharedConnection(world.database.kept, lambda: self.rng.randint(0, 2))
        return Coordinator(world.database, world, side=side, clock=lambda: world.time)

    def run(self):
        world = self.world
        self._trigger()
        while world.time < STORM_SECONDS:
            self._disturb()
            self._tick()
        world.stormy = False
        for dag_id in ("test", "timed"):
            self._switch(dag_id, paused=False)
        while world.time < STORM_SECONDS + CALM_SECONDS and not self.auditor.is_quiet():
            self._tick()
        for worker in self.workers:
            worker.guard()
        self.auditor.at_the_end(self.accepted, self.schedule)
        return world.trace

    def _tick(self):
        world = self.world
        world.time += self.rng.uniform(0.5, 2.5)
        for worker in self.workers:
            worker.guard()
        awake = [worker for worker in self.workers if world.time >= worker.frozen_until]
        steps = [c.run_once for c, until in self.coordinators.items() if world.time >= until]
        steps += [step for worker in awake for step in (worker.beat, worker.work)]
        steps.append(self.gateway.deliver_late)
        self.rng.shuffle(steps)
        for step in steps:
            step()
            self.auditor.after_each_step()

    def _disturb(self):
        world, rng = self.world, self.rng
        worker, coordinator = rng.choice(self.workers), rng.choice(list(self.coordinators))
        until = world.time + rng.uniform(1, 14)
        match rng.randrange(30):
            case 0:
                worker.kill_all()
                self.workers[self.workers.index(worker)] = self._new_worker()
            case 1 | 2:
                worker.frozen_until = until
            case 3:
                worker.no_gateway_until = worker.no_broker_until = until
            case 4:
                setattr(worker, rng.choice(["no_gateway_until", "no_broker_until"]), until)
            case 5:
                del self.coordinators[coordinator]
                self.coordinators[self._new_coordinator()] = 0.0
            case 6:
                self.coordinators[coordinator] = until
            case 7:
                world.flush_broker()
            case 8:
                setattr(world, rng.choice(["database_back_at", "broker_back_at"]), until)
            case 9:
                self._trigger()
            case 10 | 11 | 12 if self.accepted:
                self._meddle()
            case 13 | 14:
                self._switch(rng.choice(["test", "test", "timed"]), paused=rng.random() < 0.7)
            case 15:
                worker.unwell_until = until
            case 16:
                self._trigger(by_task=True)
            case 17 | 18:
                self.gateway.kill_server(until)
            case 19:
                self.gateway.kill_all_servers(until)

    def _trigger(self, by_task=False):
        with suppress(Unreachable):
            run_id = f"{'task' if by_task else 'person'}_{next(self._names)}"
            with self.world.database.transaction() as db:
                pk = triggering.trigger(db, "test", manual(run_id, by_task=by_task)).pk
            self.accepted.add(pk)

    def _switch(self, dag_id, paused):
        with self.world.database.reliable() as db:
            dags.set_paused(db, dag_id, paused)
        self.auditor.pauses.switch(dag_id, paused)

    def _meddle(self):
        rng = self.rng
        chosen = Selection(rng.choice(self.spec.tasks).task_id, downstream=rng.random() < 0.5)
        state = rng.choice([TaskState.SUCCESS, TaskState.FAILED])
        command = rng.choice(
            [
                Clear(chosen),
                Clear(Selection(only_failed=True)),
                Clear(),
                Mark(chosen, state),
                Cancel(),
                Cancel(),
            ]
        )
        with suppress(Unreachable), self.world.database.transaction() as db:
            commands.add(db, rng.choice(sorted(self.accepted)), command, "someone")


class _Strict(logging.Handler):
    """The coordinator survives its own bugs, and only logs them."""

    def emit(self, record):
        raise Broken(f"the coordinator raised: {record.getMessage()}") from record.exc_info[1]


def simulate(seeds, database=None):
    """Returns what each seed did. Raises Broken, naming the seed."""
    database, traces = database or FlakyDatabase(), []
    log, strict = logging.getLogger("orchestrator.coordinator"), _Strict(logging.ERROR)
    log.addHandler(strict)
    try:
        for seed in seeds:
            try:
                traces.append(Simulation(seed, database).run())
            except Broken as broken:
                raise Broken(f"seed {seed}: {broken}") from broken
    finally:
        log.removeHandler(strict)
    return traces


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--large", type=int, help="Set aside the runs with more instances.")
    options = parser.parse_args()
    if options.large:
        treat_as_large(pytest.MonkeyPatch(), options.large)
    done = simulate(range(options.first, options.first + options.seeds))
    print(f"{len(done)} seeds kept every promise, with {sum(map(len, done))} attempts.")
