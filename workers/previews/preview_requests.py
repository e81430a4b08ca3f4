"""Answering the code of a preview, which gets placeholders and whose writes go nowhere.

The server holds a preview's claim to that too. This only lets the code go on where it is refused.
"""

import os
import sys
import threading
from collections.abc import Iterable

from orchestrator.core.connections import placeholders
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.connections.sensitive_values import SECRETS_BACKENDS, is_sensitive
from orchestrator.protocol import questions
from orchestrator.protocol.jobs import LookUpSecret
from orchestrator.protocol.notices import SecretFound
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.supervision.task_requests import TaskRequestHandler
from workers.context import WorkerContext
from workers.loading.dag_files import LoadJob

_Lookup = questions.GetVariable | questions.GetConnection


class Backends:
    """Asks the worker's secrets backends, in processes in which no code of the preview runs."""

    def __init__(self, context: WorkerContext) -> None:
        self._context, self._python, self._root = context, sys.executable, ""
        self._found: dict[_Lookup, SecretFound] = {}
        self._lock = threading.Lock()
        self.any_configured = any(os.environ.get(name, "").strip() for name in SECRETS_BACKENDS)

    def use_code(self, root: str, python: str) -> None:
        """Look for their classes in this code, which has been submitted, and in its packages."""
        self._root, self._python = root, python

    def ask(self, question: _Lookup) -> SecretFound:
        with self._lock:
            if question not in self._found:
                if isinstance(question, questions.GetConnection):
                    job = LookUpSecret(self._root, question.conn_id, is_connection=True)
                else:
                    job = LookUpSecret(self._root, question.key)
                found = LoadJob(self._context, self._python, job).result
                self._found[question] = found if isinstance(found, SecretFound) else SecretFound()
            return self._found[question]

    @property
    def have_failed(self) -> bool:
        return not all(found.is_sure for found in self._found.values())


class PreviewRequests(TaskRequestHandler):
    """Answers one process of a preview. The Variables that it sets, it alone sees."""

    def __init__(self, context: WorkerContext, backends: Backends) -> None:
        self._backends = backends
        self._written: dict[str, str | None] = {}
        self.has_had_placeholders = False
        super().__init__(context.cluster, context.job)

    def hide(self, secrets: Iterable[str]) -> None:
        secrets = set(secrets)
        real = {secret for secret in secrets if not placeholders.is_placeholder(secret)}
        # User code asks to mask those that it finds in its environment.
        self.has_had_placeholders |= real != secrets
        super().hide(real)

    def answer(self, question: AnyQuestion) -> object:
        match question:
            case questions.ListSecrets():  # which would be those of the worker's environment
                return []
            case questions.SetVariable(key, value):
                self.variables_written.add(key)
                self._written[key] = value
                return None
            case questions.GetVariable(key) if key in self._written:
                return self._written[key]
            case questions.GetVariable() | questions.GetConnection():
                return self._look_up(question)
        return super().answer(question)

    def _look_up(self, question: _Lookup) -> object:
        found: object = None
        if self._backends.any_configured:
            outside = self._backends.ask(question)
            found = outside.connection or outside.variable
        if found is None:
            found = super().answer(question)
        if isinstance(question, questions.GetConnection):
            self.has_had_placeholders |= found is not None
        else:
            self.has_had_placeholders |= is_sensitive(question.key) or _has_stand_in(str(found))
        return found


def _has_stand_in(text: str) -> bool:
    return placeholders.is_placeholder(text) or MASK in text
