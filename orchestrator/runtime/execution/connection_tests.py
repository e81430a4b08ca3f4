"""Tests a connection as Airflow does: it makes the hook, and calls its `test_connection()`."""

from orchestrator.authoring import current
from orchestrator.authoring.config.connections import Connection
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.core import limits
from orchestrator.protocol.inquiries import Finding, Verdict
from orchestrator.protocol.jobs import TryConnection
from orchestrator.protocol.notices import Found, TimeLimit
from orchestrator.runtime import timeouts
from orchestrator.runtime.tracebacks import one_line


class _OutOfTime(BaseException):
    """The time is up. A hook's `except Exception` lets it through."""


def try_connection(job: TryConnection) -> None:
    current.update(dialect=job.dialect)
    supervisor = current.supervisor()
    supervisor.tell(TimeLimit(limits.LOAD_SECONDS, "its hook took too long to import"))
    try:
        verdict = _verdict(Connection.get(job.conn_id), job.seconds)
    except BaseException as error:
        verdict = Verdict("untested", one_line(error))
    supervisor.tell(Found(Finding(verdict=verdict)))


def _verdict(connection: Connection, seconds: float) -> Verdict:
    try:
        hook = connection._hook_class()
    except AirflowException as error:
        return Verdict("untested", str(error), lacks_hook=True)
    if not hasattr(hook, "test_connection"):
        return Verdict("untested", f"Its hook, {hook.__name__}, has no test_connection().")
    too_slow = Verdict("failed", f"There was no answer in {seconds:g} s.")
    # A driver that waits in C heeds no signal. Its process is then killed, and this verdict stands.
    current.supervisor().tell(Found(Finding(verdict=too_slow)))
    current.supervisor().tell(TimeLimit(seconds, "there was no answer"))
    try:
        with timeouts.alarm(seconds, _OutOfTime):
            has_passed, message = connection.get_hook().test_connection()
    except _OutOfTime:
        return too_slow
    except Exception as error:
        return Verdict("failed", one_line(error))
    return Verdict("passed" if has_passed else "failed", str(message))
