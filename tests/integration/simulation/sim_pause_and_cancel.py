"""What pause and cancel promise, worked out from what people did and not from our bookkeeping."""

import json
from collections import Counter

from sim_world import Broken

CLAIMS = """
    SELECT claim, task_id, run_pk, dag_id FROM task_instances JOIN runs ON runs.id = run_pk
    WHERE claim IS NOT NULL
"""


class PauseAuditor:
    """No task of a paused DAG is claimed, but in a run that a person has set going since."""

    def __init__(self, raw):
        self._raw = raw
        self._claims = set()
        self._since = {}  # by paused DAG: the last run and the last command before its pause

    def switch(self, dag_id, paused):
        self.check()
        self._since.pop(dag_id, None)
        if paused:
            last = "SELECT (SELECT max(id) FROM runs), (SELECT max(id) FROM commands)"
            self._since[dag_id] = [each or 0 for each in self._raw.execute(last).fetchone()]

    def check(self):
        for claim, task, run, dag_id in self._raw.execute(CLAIMS).fetchall():
            is_new = claim not in self._claims
            self._claims.add(claim)
            if is_new and dag_id in self._since and not self._is_exempt(run, *self._since[dag_id]):
                raise Broken(f"pause: {task} started in a paused DAG")

    def _is_exempt(self, run, last_run, last_command):
        triggered = "SELECT 1 FROM runs WHERE id = ? AND id > ? AND run_id LIKE 'person%'"
        commanded = "SELECT 1 FROM commands WHERE run_pk = ? AND (id > ? OR body LIKE '%Cancel%')"
        return any(self._raw.execute(triggered, (run, last_run))) or any(
            self._raw.execute(commanded, (run, last_command))
        )


class TeardownAuditor:
    """After a cancel only the teardown starts, once the work is dead, and it does start."""

    def __init__(self, world, graphs):
        self._world, self._graphs, self._raw = world, graphs, world.database.raw
        self._claims = set()

    def check(self):
        rows = self._raw.execute(CLAIMS).fetchall()
        cancelled = self._only_cancelled()
        for claim, task, run, _ in rows:
            if claim not in self._claims and run in cancelled:
                if task != "teardown":
                    raise Broken(f"cancel: {task} started in a cancelled run")
                others = {other for other, _, of_run, _ in rows if of_run == run} - {claim}
                if others & set(self._world.alive.values()):
                    raise Broken("cancel: the teardown started beside work that was still alive")
            self._claims.add(claim)

    def at_the_end(self):
        states = "SELECT task_id, state, tries FROM task_instances WHERE run_pk = ?"
        for run in self._only_cancelled():
            tasks = {task: (state, n) for task, state, n in self._raw.execute(states, (run,))}
            if tasks.get("setup", ("",))[0] == "success" and not tasks["teardown"][1]:
                raise Broken(f"cancel: the teardown is {tasks['teardown'][0]}, and never started")
            if self._raw.execute("SELECT state FROM runs WHERE id = ?", (run,)).fetchone() != (
                "failed",
            ):
                raise Broken("cancel: the run did not fail")

    def _only_cancelled(self):
        """The runs whose only command so far is one cancel, which was accepted."""
        applied = "SELECT run_pk, body, result FROM commands WHERE result IS NOT NULL"
        rows = self._raw.execute(applied).fetchall()
        counts = Counter(run for run, _, _ in rows)
        return {
            run
            for run, body, result in rows
            if counts[run] == 1 and "Cancel" in body and not json.loads(result).get("refusal")
        }
