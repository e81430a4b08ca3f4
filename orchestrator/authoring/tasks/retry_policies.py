"""Airflow 3's retry policies, which look at a task's error to decide whether and when to retry."""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import Any, Self

from orchestrator.authoring.logs import task_log
from orchestrator.protocol.xcom_classes import stored_as


class RetryAction(Enum):
    """What a policy wants. None of these gives a task more than its `retries`."""

    RETRY = "retry"
    FAIL = "fail"
    DEFAULT = "default"


@stored_as("RetryDecision")
@dataclass(frozen=True)
class RetryDecision:
    """A policy's answer. The delay counts only with RETRY, and replaces the task's own."""

    action: RetryAction = RetryAction.DEFAULT
    retry_delay: timedelta | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        _check(self.action, self.retry_delay)

    @classmethod
    def fail(cls, reason: str | None = None) -> Self:
        return cls(RetryAction.FAIL, None, reason)

    @classmethod
    def retry(cls, delay: timedelta | None = None, reason: str | None = None) -> Self:
        return cls(RetryAction.RETRY, delay, reason)

    @classmethod
    def default(cls) -> Self:
        return cls()


class RetryPolicy(ABC):
    """The base of policies. `evaluate` runs in the process of the try that has failed."""

    @abstractmethod
    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision: ...

    def serialize(self) -> dict[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} has no serialize() method.")

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "RetryPolicy":
        raise NotImplementedError(f"{cls.__name__} has no deserialize() method.")


@stored_as("RetryRule")
@dataclass
class RetryRule:
    """What to do about some exceptions, each given as a class or as its import path."""

    exception: Any
    action: RetryAction = RetryAction.RETRY
    retry_delay: timedelta | None = None
    reason: str | None = None
    match_subclasses: bool = True

    def __post_init__(self) -> None:
        _check(self.action, self.retry_delay)
        for each in self._listed:
            is_class = isinstance(each, type) and issubclass(each, BaseException)
            if not (is_class or (isinstance(each, str) and "." in each)):
                raise ValueError(
                    "A RetryRule takes an exception's class, or a path such as "
                    f"'builtins.ValueError', not {each!r}."
                )

    @property
    def _listed(self) -> list[Any]:
        is_many = isinstance(self.exception, list | tuple)
        return list(self.exception) if is_many else [self.exception]

    @property
    def _paths(self) -> list[str]:
        return [
            e if isinstance(e, str) else f"{e.__module__}.{e.__qualname__}" for e in self._listed
        ]

    @property
    def exception_path(self) -> str:
        return ",".join(self._paths)

    def matches(self, exc: BaseException) -> bool:
        classes = tuple(filter(None, map(_class_of, self._listed)))
        return isinstance(exc, classes) if self.match_subclasses else type(exc) in classes

    def serialize(self) -> dict[str, Any]:
        paths, delay = self._paths, self.retry_delay
        data = {
            "exception": paths[0] if len(paths) == 1 else paths,
            "action": self.action.value,
            "match_subclasses": self.match_subclasses,
            "retry_delay": None if delay is None else delay.total_seconds(),
            "reason": self.reason,
        }
        return {name: value for name, value in data.items() if value is not None}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        delay = timedelta(seconds=data["retry_delay"]) if "retry_delay" in data else None
        rest = (data.get("reason"), data.get("match_subclasses", True))
        return cls(data["exception"], RetryAction(data["action"]), delay, *rest)


class ExceptionRetryPolicy(RetryPolicy):
    """A policy that follows the first of its rules that matches the error."""

    def __init__(self, rules: list[RetryRule], default: RetryAction = RetryAction.DEFAULT) -> None:
        _check(default, None)
        self.rules, self.default = rules, default

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        if rule := next((rule for rule in self.rules if rule.matches(exception)), None):
            reason = rule.reason or f"Matched rule for {type(exception).__name__}"
            return RetryDecision(rule.action, rule.retry_delay, reason)
        return RetryDecision(self.default)

    def serialize(self) -> dict[str, Any]:
        rules = [rule.serialize() for rule in self.rules]
        return {"__type": "ExceptionRetryPolicy", "rules": rules, "default": self.default.value}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        default = RetryAction(data.get("default", RetryAction.DEFAULT))
        return cls([RetryRule.deserialize(rule) for rule in data["rules"]], default)


def _check(action: object, delay: object) -> None:
    if not isinstance(action, RetryAction):
        raise TypeError(
            f"The action must be a RetryAction, such as RetryAction.FAIL, not {action!r}."
        )
    if not isinstance(delay, timedelta | None):
        raise TypeError(f"The delay of a retry must be a timedelta, not {delay!r}.")


def _class_of(exception: Any) -> Any:
    try:
        return pkgutil.resolve_name(exception) if isinstance(exception, str) else exception
    except (ImportError, AttributeError, ValueError) as error:
        task_log.warning("The RetryRule for %s matches nothing: %s", exception, error)
        return None
