"""Decides, for each trigger rule, what follows from the states of a task's upstream tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core.spec.dag import TriggerRule
from orchestrator.core.states import FAILED_STATES, FINAL_STATES, TaskState


@dataclass(slots=True)
class Tally:
    """How many task instances are in each final state, and how many have not ended."""

    success: int = 0
    failed: int = 0
    skipped: int = 0
    upstream_failed: int = 0
    unfinished: int = 0

    def count(self, state: TaskState, times: int = 1) -> None:
        if state not in FINAL_STATES:
            self.unfinished += times
        elif state is TaskState.SUCCESS:
            self.success += times
        elif state is TaskState.FAILED:
            self.failed += times
        elif state is TaskState.SKIPPED:
            self.skipped += times
        elif state is TaskState.UPSTREAM_FAILED:
            self.upstream_failed += times

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.success + other.success,
            self.failed + other.failed,
            self.skipped + other.skipped,
            self.upstream_failed + other.upstream_failed,
            self.unfinished + other.unfinished,
        )

    @property
    def failures(self) -> int:
        return self.failed + self.upstream_failed

    def shape(self) -> tuple[bool, ...]:
        """Return which counts are zero. While that stays the same, so does every verdict."""
        return (
            not self.success,
            not self.failed,
            not self.skipped,
            not self.upstream_failed,
            not self.unfinished,
        )


class Verdict(NamedTuple):
    """What a trigger rule decides."""

    state: TaskState  # SCHEDULED to run, PENDING to wait, or the state to end in
    blames: frozenset[TaskState] = frozenset()  # upstream tasks in these states are the cause


_SUCCEEDED = frozenset({TaskState.SUCCESS})
_SKIPPED = frozenset({TaskState.SKIPPED})

RUN = Verdict(TaskState.SCHEDULED)
WAIT = Verdict(TaskState.PENDING, frozenset(TaskState) - FINAL_STATES)
_FAIL = Verdict(TaskState.UPSTREAM_FAILED, FAILED_STATES)
_SKIP = Verdict(TaskState.SKIPPED, _SKIPPED)


def _all_done(upstream: Tally) -> Verdict:
    return WAIT if upstream.unfinished else RUN


def _none_failed(upstream: Tally) -> Verdict:
    return _FAIL if upstream.failures else _all_done(upstream)


def _none_skipped(upstream: Tally) -> Verdict:
    return _SKIP if upstream.skipped else _all_done(upstream)


def _all_success(upstream: Tally) -> Verdict:
    return _FAIL if upstream.failures else _none_skipped(upstream)


def _all_failed(upstream: Tally) -> Verdict:
    if upstream.success or upstream.skipped:
        return Verdict(TaskState.SKIPPED, _SUCCEEDED | _SKIPPED)
    return _all_done(upstream)


def _all_skipped(upstream: Tally) -> Verdict:
    if upstream.success or upstream.failures:
        return Verdict(TaskState.SKIPPED, _SUCCEEDED | FAILED_STATES)
    return _all_done(upstream)


def _one_success(upstream: Tally) -> Verdict:
    if upstream.success:
        return RUN
    if upstream.unfinished:
        return WAIT
    return _FAIL if upstream.failures else _SKIP


def _one_failed(upstream: Tally) -> Verdict:
    if upstream.failures:
        return RUN
    return WAIT if upstream.unfinished else Verdict(TaskState.SKIPPED, _SUCCEEDED | _SKIPPED)


def _one_done(upstream: Tally) -> Verdict:
    if upstream.success or upstream.failed:
        return RUN
    if upstream.unfinished:
        return WAIT
    return Verdict(TaskState.SKIPPED, _SKIPPED | {TaskState.UPSTREAM_FAILED})


def _none_failed_min_one_success(upstream: Tally) -> Verdict:
    verdict = _none_failed(upstream)
    return _one_success(upstream) if verdict is RUN else verdict


def _all_done_min_one_success(upstream: Tally) -> Verdict:
    verdict = _none_skipped(upstream)
    return _one_success(upstream) if verdict is RUN else verdict


class _Rule(NamedTuple):
    """How a trigger rule decides, and what it needs, in words."""

    decide: Callable[[Tally], Verdict]
    needs: str


_RULES = {
    TriggerRule.ALL_SUCCESS: _Rule(_all_success, "every upstream task to succeed"),
    TriggerRule.ALL_FAILED: _Rule(_all_failed, "every upstream task to fail"),
    TriggerRule.ALL_DONE: _Rule(_all_done, "every upstream task to end"),
    TriggerRule.ALL_DONE_MIN_ONE_SUCCESS: _Rule(
        _all_done_min_one_success, "every upstream task to end, one to succeed and none to skip"
    ),
    TriggerRule.ALL_DONE_SETUP_SUCCESS: _Rule(
        _all_done, "every upstream task to end and a setup task to succeed"
    ),
    TriggerRule.ALL_SKIPPED: _Rule(_all_skipped, "every upstream task to be skipped"),
    TriggerRule.ONE_SUCCESS: _Rule(_one_success, "an upstream task to succeed"),
    TriggerRule.ONE_FAILED: _Rule(_one_failed, "an upstream task to fail"),
    TriggerRule.ONE_DONE: _Rule(_one_done, "an upstream task to run to its end"),
    TriggerRule.NONE_FAILED: _Rule(_none_failed, "every upstream task to succeed or be skipped"),
    TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS: _Rule(
        _none_failed_min_one_success, "one upstream task to succeed and none to fail"
    ),
    TriggerRule.NONE_SKIPPED: _Rule(_none_skipped, "every upstream task to end unskipped"),
    TriggerRule.ALWAYS: _Rule(lambda upstream: RUN, "nothing"),
}
_EMPTY = Tally()


def decide(rule: TriggerRule, upstream: Tally, setups: Tally = _EMPTY) -> Verdict:
    """Apply a rule to the upstream tasks. `setups` counts the setup tasks among them."""
    if upstream == _EMPTY:
        return RUN
    verdict = _RULES[rule].decide(upstream)
    if rule is TriggerRule.ALL_DONE_SETUP_SUCCESS and verdict is RUN and setups != _EMPTY:
        return _one_success(setups)
    return verdict


def decide_on_setups(setups: Tally) -> Verdict:
    """Decide by the setup tasks further up, which bind a task whatever its own rule."""
    return WAIT if setups.unfinished else _all_success(setups)


def needs(rule: TriggerRule) -> str:
    """Return the words that complete "this rule needs …"."""
    return _RULES[rule].needs
