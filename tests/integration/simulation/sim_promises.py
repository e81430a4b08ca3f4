"""The four promises, checked against what really happened."""

import json
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import chain, product

from sim_pause_and_cancel import PauseAuditor, TeardownAuditor
from sim_worker import PUSHED
from sim_world import Broken

from orchestrator.core.runs.retries import state_after
from orchestrator.core.runs.trigger_rules import RUN, WAIT, Tally, decide, decide_on_setups
from orchestrator.core.states import FAILED_STATES, FINAL_STATES, TaskState

DOUBLED = "SELECT 1 FROM runs WHERE dag_id = 'timed' GROUP BY logical_date HAVING count(*) > 1"
PUSHED_LAST = f"SELECT value FROM xcoms WHERE instance_id = ? AND key = '{PUSHED}'"
INSTANCES = """
    SELECT id, run_pk, task_id, state, tries, reason, skips FROM task_instances ORDER BY id
"""


class Auditor:
    def __init__(self, world, graphs):
        self._world, self._graphs, self._raw = world, graphs, world.database.raw
        self._outcomes = {}  # the last seen of each instance that an attempt had ended
        self._commands = set()
        self._clears = Counter()  # by run and task
        self._meddled = set()  # runs
        self._writes = None
        self.pauses = PauseAuditor(self._raw)
        self._teardowns = TeardownAuditor(world, graphs)

    def after_each_step(self):
        if self._writes == self._raw.total_changes:
            return
        self._writes = self._raw.total_changes
        touched = self._new_commands()
        self.pauses.check()
        self._teardowns.check()
        claims = self._raw.execute("SELECT id, claim FROM task_instances").fetchall()
        if not self._world.alive.items() <= set(claims):
            raise Broken("promise 3: an attempt is alive without its claim, so another may start")
        for row, run, task, state, tries, reason, _ in self._raw.execute(INSTANCES):
            recorded = self._outcomes.pop(row, None)
            if recorded not in (None, (state, tries, reason)) and (run, task) not in touched:
                raise Broken(f"promise 2: {task} went from {recorded} to {state, tries, reason}")
            if state in FINAL_STATES and reason in self._world.finished:
                self._outcomes[row] = (state, tries, reason)
                if state != state_after(self._world.finished[reason], 1, 0):
                    raise Broken(f"promise 2: {task} is {state}, which is not how it ended")
                if self._raw.execute(PUSHED_LAST, (row,)).fetchone() != (reason,):
                    raise Broken(f"promise 2: {task} lost the XCom that it pushed last")
                if row in self._world.alive:
                    raise Broken(f"promise 2: a late worker ended the next attempt of {task}")
            allowed = (self._graphs[run].tasks[task].retry.retries + 1) * (
                1 + self._clears[run, task]
            )
            if self._world.starts[row] > allowed:
                raise Broken(f"promise 3: {task} started {self._world.starts[row]} times")
        if self._raw.execute(DOUBLED).fetchone():
            raise Broken("promise 4: an interval has two runs")

    def _new_commands(self):
        touched = set()
        applied = "SELECT id, run_pk, body, result FROM commands WHERE result IS NOT NULL"
        for command, run, body, result in self._raw.execute(applied):
            if command not in self._commands:
                self._commands.add(command)
                self._meddled.add(run)
                tasks = {(run, name.partition("[")[0]) for name in json.loads(result)["tasks"]}
                touched |= tasks
                self._clears.update(tasks if '"Clear"' in body else ())
        return touched

    def is_quiet(self):
        busy = """
            SELECT 1 FROM runs WHERE ended_at IS NULL UNION ALL SELECT 1 FROM events
            UNION ALL SELECT 1 FROM dags WHERE next_run_at IS NOT NULL
            UNION ALL SELECT 1 FROM task_instances WHERE claim IS NOT NULL
        """
        return not self._raw.execute(busy).fetchone()

    def at_the_end(self, accepted, schedule):
        runs = dict(self._raw.execute("SELECT id, state FROM runs"))
        if not self.is_quiet() or not accepted <= runs.keys() or self._world.alive:
            raise Broken("promise 1: a run never ended")
        by_run = defaultdict(lambda: defaultdict(list))
        for _, run, task, state, tries, reason, skips in self._raw.execute(INSTANCES):
            if state not in FINAL_STATES or "coordinator could not" in (reason or ""):
                raise Broken(f"promise 1: {task} was left {state}: {reason}")
            by_run[run][task].append((TaskState(state), tries, json.loads(skips or "[]")))
        for run in runs.keys() - self._meddled:
            self._check_rules(self._graphs[run], by_run[run], runs[run])
        self._check_schedule(schedule)
        self._teardowns.at_the_end()

    def _check_rules(self, graph, tasks, run_state):
        ruled_out = {
            name for instances in tasks.values() for *_, skips in instances for name in skips
        }
        for task_id, spec in graph.tasks.items():
            histories = (_states_of(graph, tasks, parent, ruled_out) for parent in spec.upstream)
            verdicts = [_verdict(spec, seen, tasks) for seen in product(*histories)]
            for state, tries, _ in tasks[task_id]:
                ran = tries > 0 or state is TaskState.SUCCESS
                excused = not ran and (task_id in ruled_out or spec.mapped_by)
                if not any(v is not WAIT and (excused or ran == (v is RUN)) for v in verdicts):
                    raise Broken(f"promise 1: {task_id} is {state} under {spec.trigger_rule}")
        failed = any(state in FAILED_STATES for leaf in graph.leaves for state, *_ in tasks[leaf])
        if run_state != ("failed" if failed else "success"):
            raise Broken(f"promise 1: the run is {run_state}, and its leaves say otherwise")

    def _check_schedule(self, schedule):
        query = "SELECT logical_date FROM runs WHERE run_type = 'scheduled' ORDER BY logical_date"
        made = [datetime.fromisoformat(f"{date}Z") for (date,) in self._raw.execute(query)]
        period, date, wanted = (
            timedelta(seconds=schedule.timetable.period.seconds),
            schedule.start_date,
            [],
        )
        while date <= schedule.end_date:
            wanted.append(date)
            date += period
        if made != wanted:
            raise Broken(f"promise 4: runs for {made}, not {wanted}")


def _states_of(graph, tasks, task_id, ruled_out):
    """Those that a child may have seen. As in Airflow, a branch's skip overwrites a failure."""
    final = [state for state, *_ in tasks[task_id]]
    above = (state for parent in graph.ancestors([task_id]) for state, *_ in tasks[parent])
    if task_id in ruled_out and any(state in FAILED_STATES for state in above):
        return [final, [TaskState.UPSTREAM_FAILED] * len(final)]
    return [final]


def _verdict(spec, states_of_parents, tasks):
    upstream, setups = Tally(), Tally()
    for state in chain(*states_of_parents):
        upstream.count(state)
    for state, *_ in tasks.get("setup", ()) if spec.task_id != "setup" else ():
        setups.count(state)
    if "setup" in spec.upstream:
        return decide(spec.trigger_rule, upstream, setups)
    if spec.trigger_rule != "always" and setups != Tally() and not setups.success:
        return decide_on_setups(setups)
    return decide(spec.trigger_rule, upstream)
