"""The `LookUpSecret` job: asking the secrets backends on behalf of a preview, which may not."""

import json

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.config.connections import Connection
from orchestrator.authoring.config.variables import Variable
from orchestrator.core.connections import placeholders
from orchestrator.protocol.jobs import LookUpSecret
from orchestrator.protocol.notices import SecretFound
from orchestrator.runtime.bundle import Bundle


def look_up(job: LookUpSecret) -> SecretFound:
    """Search as a task would, and give what a preview may have of the result."""
    import_hook.install()
    if job.root:  # a backend's class may be part of the bundle
        Bundle(job.root).activate()
    if job.is_connection:
        found = Connection.find(job.name)
        record = placeholders.for_connection(found._record()) if found else None
        return SecretFound(connection=record, is_sure=not secrets_search.failures)
    if (value := Variable.get_variable_from_secrets(job.name)) is not None:
        text = value if isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)
        value = placeholders.for_variable(job.name, text)
    return SecretFound(variable=value, is_sure=not secrets_search.failures)
