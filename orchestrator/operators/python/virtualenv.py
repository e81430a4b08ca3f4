"""Operators that run a function in a new virtual environment, or in a Python that exists."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import quote, urlsplit

from orchestrator.authoring.config.connections import Connection
from orchestrator.authoring.config.variables import Variable
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.operators.python.decorated import DecoratedOperator
from orchestrator.operators.python.operators import BranchPythonOperator
from orchestrator.operators.python.other_interpreter import (
    OtherPythonOperator,
    OtherPythonOperatorKeywords,
)
from orchestrator.operators.python.virtualenv_build import Recipe

Texts = str | Iterable[str] | None


class PythonVirtualenvOperator(OtherPythonOperator):
    """Calls a function in a virtual environment that it builds, or finds in its cache."""

    template_fields: Sequence[str] = (
        *OtherPythonOperator.template_fields,
        *("requirements", "index_urls", "index_urls_from_connection_ids", "venv_cache_path"),
    )
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Texts = None,
        python_version: str | None = None,
        system_site_packages: bool = True,
        pip_install_options: Texts = None,
        index_urls: Texts = None,
        index_urls_from_connection_ids: Texts = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Unpack[OtherPythonOperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.requirements = _listed(requirements)
        self.python_version = python_version
        self.system_site_packages = system_site_packages
        self.pip_install_options = _listed(pip_install_options)
        self.index_urls = None if index_urls is None else _listed(index_urls)
        self.index_urls_from_connection_ids = _listed(index_urls_from_connection_ids)
        self.venv_cache_path = venv_cache_path

    def execute_callable(self) -> Any:
        if self.venv_cache_path:
            key = Variable.get("python_virtualenv_operator_cache_key", "")
            return self._call_in(self._recipe(key).build_once(Path(self.venv_cache_path)))
        with tempfile.TemporaryDirectory() as folder:
            return self._call_in(self._recipe().build(Path(folder, "venv")))

    def _recipe(self, cache_key: str = "") -> Recipe:
        requirements = [str(line) for line in _listed(self.requirements)]
        if self._usable_serializer != "pickle" and not self.system_site_packages:
            requirements.append(self.serializer)
        indexes = _listed(self.index_urls)
        indexes += map(_index_url, _listed(self.index_urls_from_connection_ids))
        return Recipe(
            tuple(requirements),
            str(self.python_version) if self.python_version else None,
            self.system_site_packages,
            tuple(self.pip_install_options),
            tuple(indexes) if indexes or self.index_urls is not None else None,
            cache_key,
        )


class ExternalPythonOperator(OtherPythonOperator):
    """Calls a function in a Python that is installed on the worker.

    Dates arrive as pendulum's if that Python has it, whatever `expect_pendulum` says.
    """

    template_fields: Sequence[str] = (*OtherPythonOperator.template_fields, "python")

    def __init__(
        self,
        *,
        python: str,
        expect_pendulum: bool = False,
        **kwargs: Unpack[OtherPythonOperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        if not python:
            raise ValueError("`python` must be the path of a Python program.")
        self.python = python
        self.expect_pendulum = expect_pendulum

    def execute_callable(self) -> Any:
        python = Path(self.python)
        if not (python.is_absolute() and python.is_file()):
            raise AirflowException(
                f"`python` must be the absolute path of a program on the worker: {str(python)!r}."
            )
        return self._call_in(python)


class BranchPythonVirtualenvOperator(BranchPythonOperator, PythonVirtualenvOperator):
    """A branch whose function runs in a virtual environment."""


class BranchExternalPythonOperator(BranchPythonOperator, ExternalPythonOperator):
    """A branch whose function runs in another installed Python."""


class VirtualenvTask(DecoratedOperator, PythonVirtualenvOperator):
    """The operator behind `@task.virtualenv`."""

    custom_operator_name = "@task.virtualenv"


class ExternalPythonTask(DecoratedOperator, ExternalPythonOperator):
    """The operator behind `@task.external_python`."""

    custom_operator_name = "@task.external_python"


class BranchVirtualenvTask(DecoratedOperator, BranchPythonVirtualenvOperator):
    """The operator behind `@task.branch_virtualenv`."""

    custom_operator_name = "@task.branch_virtualenv"


class BranchExternalPythonTask(DecoratedOperator, BranchExternalPythonOperator):
    """The operator behind `@task.branch_external_python`."""

    custom_operator_name = "@task.branch_external_python"


def _listed(texts: Any) -> list[Any]:
    """An argument as a list. One string, or one task's output, becomes a list of one."""
    if isinstance(texts, Collection | Iterator) and not isinstance(texts, str):
        return list(texts)
    return [] if texts is None else [texts]


def _index_url(conn_id: str) -> str:
    connection = Connection.get(conn_id)
    if not connection.host:
        raise AirflowException(f"The connection {conn_id!r} needs the index's URL as its host.")
    parts = urlsplit(connection.host)
    user = ":".join(
        quote(part, safe="") for part in (connection.login, connection.password) if part
    )
    return parts._replace(netloc=f"{user}@{parts.netloc}" if user else parts.netloc).geturl()
