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
    """A request cannot be carried out as it was made."""


class AirflowNotFoundException(AirflowException):
    """Something that was asked for, such as a connection, does not exist."""


class AirflowConfigException(AirflowException):
    """An option of `conf` is missing, or has a value of the wrong kind."""


class AirflowSecretsBackendAccessDenied(PermissionError):
    """Raised by a secrets backend to end the search, where any other error passes it over."""


class AirflowOptionalProviderFeatureException(AirflowException):
    """A provider's feature needs a package that is not installed."""


class AirflowTimetableInvalid(AirflowException):
    """A DAG's schedule makes no sense."""


class AirflowDagCycleException(AirflowException):
    """A DAG's tasks wait for each other in a circle."""


class AirflowDagDuplicatedIdException(AirflowException):
    """Two files define a DAG with the same id."""


class AirflowClusterPolicyViolation(AirflowException):
    """Raised by a policy to reject a DAG or a task."""


class AirflowClusterPolicySkipDag(AirflowException):
    """Raised by `dag_policy` or `task_policy` to leave a DAG out."""


class TaskInstanceNotFound(AirflowNotFoundException):
    """A run has no such task instance."""


class DagNotFound(AirflowNotFoundException):
    """There is no DAG with this id."""


class DagRunNotFound(AirflowNotFoundException):
    """A DAG has no such run."""


class DagRunAlreadyExists(AirflowBadRequest):
    """A DAG has a run with this id or logical date already."""


class TaskNotFound(AirflowNotFoundException):
    """A DAG has no task with this id."""


class NodeNotFound(TaskNotFound, KeyError):
    """A DAG or a group has no task or group with this id."""

    __str__ = Exception.__str__  # a KeyError would put the message in quotes


class InvalidGraph(AirflowException, ValueError):
    """Tasks are ordered in a way that cannot run.

    Code for Airflow 2 catches the first base, and code for Airflow 3 the second.
    """


class NoContext(AirflowException, RuntimeError):
    """The context was asked for outside a task.

    Code for Airflow 2 catches the first base, and code for Airflow 3 the second.
    """


class DuplicateTaskIdFound(AirflowException):
    """Two tasks or groups of a DAG have the same id."""


class ParamValidationError(AirflowException, ValueError):
    """A param's value is missing, or does not fit its schema."""


class XComNotFound(AirflowException):
    """A task did not push the XCom that a later task takes as an argument."""


class UnmappableXComTypePushed(AirflowException):
    """A result that is mapped over is neither a list nor a dict."""


class UnmappableXComLengthPushed(AirflowException):
    """A result that is mapped over has too many items."""


class XComForMappingNotPushed(AirflowException):
    """A task whose result is mapped over returned nothing."""


class AirflowExternalTaskSensorException(AirflowException):
    """The base of `ExternalTaskSensor`'s errors."""


class DuplicateStateError(AirflowExternalTaskSensorException, ValueError):
    """A state is listed as more than one of allowed, skipped and failed."""


class ExternalDagDeletedError(AirflowExternalTaskSensorException):
    """The file of the awaited DAG is gone."""


class ExternalDagFailedError(AirflowExternalTaskSensorException):
    """The awaited run is in one of `failed_states`."""


class ExternalTaskFailedError(AirflowExternalTaskSensorException):
    """An awaited task is in one of `failed_states`."""


class ExternalTaskGroupFailedError(AirflowExternalTaskSensorException):
    """A task of the awaited group is in one of `failed_states`."""


class ExternalDagNotFoundError(AirflowExternalTaskSensorException):
    """The awaited DAG does not exist."""


class ExternalTaskNotFoundError(AirflowExternalTaskSensorException):
    """An awaited task does not exist."""


class ExternalTaskGroupNotFoundError(AirflowExternalTaskSensorException):
    """The awaited group does not exist."""


class Unsupported(AirflowException):
    """Airflow offers this and we do not. The message says what to use instead."""


class UnsupportedName(Unsupported, AttributeError):
    """An attribute of something that we lack. `hasattr` is false for it."""


def unsupported_function(what: str, instead: str) -> Callable[..., NoReturn]:
    """Make a function that exists, so that files load, but says why it cannot be called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"{what} is not supported. {instead}")

    return refuse


class NotATable(type):
    """The type of classes that are tables in Airflow, to explain why they have no columns."""

    def __getattr__(cls, name: str) -> Any:
        explain_missing(cls, name)
        raise AttributeError(f"{cls.__name__}.{name} is not supported. {NO_TABLES}")


class AirflowProviderDeprecationWarning(DeprecationWarning):
    """A provider warns of something that it will remove."""


class AirflowContextDeprecationWarning(DeprecationWarning):
    """Airflow 2's warning about old keys of the context, which files may filter."""


class RemovedInAirflow3Warning(DeprecationWarning):
    """A warning of something that Airflow 3 removes."""


class RemovedInAirflow4Warning(DeprecationWarning):
    """A warning of something that Airflow 4 will remove."""
