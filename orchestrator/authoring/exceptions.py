"""The exceptions and warnings that DAG code raises and catches, under Airflow's names."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NoReturn

from orchestrator.authoring.attributes import explain_missing

NO_TABLES = (
    "Airflow's tables do not exist here. Use DagRun.find(), dag_run.get_task_instances(), "
    "ti.xcom_pull(), Variable, or the REST API."
)


class AirflowException(Exception):
    """Fails the task, which is retried if it has tries left."""


class AirflowFailException(AirflowException):
    """Fails the task for good."""


class AirflowSkipException(AirflowException):
    """Ends the task as skipped."""


class AirflowSensorTimeout(AirflowException):
    """A sensor's `timeout` has passed. It is not retried."""


class AirflowRescheduleException(AirflowException):
    """Gives the slot back until `reschedule_date`. `carry` returns as `Attempt.carried`."""

    def __init__(self, reschedule_date: datetime, carry: str | None = None) -> None:
        super().__init__(f"rescheduled for {reschedule_date.isoformat()}")
        self.reschedule_date = reschedule_date
        self.carry = carry


class AirflowTaskTimeout(BaseException):
    """`execution_timeout` has passed. `except Exception` cannot swallow it."""


class AirflowTaskTerminated(BaseException):
    """The attempt was told to stop. `except Exception` cannot swallow it."""


class TaskDeferred(BaseException):
    """Waits for the trigger's first event, then calls the operator's named method with it."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger = trigger
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout


class TaskDeferralError(AirflowException):
    """A trigger failed, or ended without an event."""


class TaskDeferralTimeout(AirflowException):
    """A trigger did not fire in time."""


class AirflowBadRequest(AirflowException):
    pass


class AirflowNotFoundException(AirflowException):
    pass


class AirflowConfigException(AirflowException):
    pass


class AirflowOptionalProviderFeatureException(AirflowException):
    pass


class AirflowTimetableInvalid(AirflowException):
    pass


class AirflowDagCycleException(AirflowException):
    pass


class AirflowDagDuplicatedIdException(AirflowException):
    pass


class AirflowClusterPolicyViolation(AirflowException):
    pass


class AirflowClusterPolicySkipDag(AirflowException):
    """Raised by `dag_policy` or `task_policy` to leave a DAG out."""


class TaskInstanceNotFound(AirflowNotFoundException):
    pass


class DagNotFound(AirflowNotFoundException):
    pass


class DagRunNotFound(AirflowNotFoundException):
    pass


class DagRunAlreadyExists(AirflowBadRequest):
    pass


class TaskNotFound(AirflowNotFoundException):
    pass


class NodeNotFound(TaskNotFound, KeyError):
    __str__ = Exception.__str__  # a KeyError would put the message in quotes


class InvalidGraph(AirflowException, ValueError):
    """Airflow 2 raises the first of these, and Airflow 3 the second."""


class NoContext(AirflowException, RuntimeError):
    """Airflow 2 raises the first of these, and Airflow 3 the second."""


class DuplicateTaskIdFound(AirflowException):
    pass


class ParamValidationError(AirflowException, ValueError):
    pass


class XComNotFound(AirflowException):
    pass


class UnmappableXComTypePushed(AirflowException):
    pass


class UnmappableXComLengthPushed(AirflowException):
    pass


class XComForMappingNotPushed(AirflowException):
    pass


class AirflowExternalTaskSensorException(AirflowException):
    pass


class DuplicateStateError(AirflowExternalTaskSensorException, ValueError):
    pass


class ExternalDagDeletedError(AirflowExternalTaskSensorException):
    pass


class ExternalDagFailedError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskFailedError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskGroupFailedError(AirflowExternalTaskSensorException):
    pass


class ExternalDagNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskGroupNotFoundError(AirflowExternalTaskSensorException):
    pass


class Unsupported(AirflowException):
    """Airflow offers this and we do not. The message says what to use instead."""


def unsupported_function(what: str, instead: str) -> Callable[..., NoReturn]:
    """A function or method that exists, so that files load, but says why it cannot be called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"{what} is not supported. {instead}")

    return refuse


class NotATable(type):
    """The type of classes that are tables in Airflow, to explain why they have no columns."""

    def __getattr__(cls, name: str) -> Any:
        explain_missing(cls, name)
        raise AttributeError(f"{cls.__name__}.{name} is not supported. {NO_TABLES}")


class AirflowProviderDeprecationWarning(DeprecationWarning):
    pass


class AirflowContextDeprecationWarning(DeprecationWarning):
    pass


class RemovedInAirflow3Warning(DeprecationWarning):
    pass


class RemovedInAirflow4Warning(DeprecationWarning):
    pass
