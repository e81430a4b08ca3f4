"""Calling a function in another Python, which gets its source text and its arguments."""

import ast
import inspect
import io
import json
import os
import shutil
import tempfile
import textwrap
from collections.abc import Callable, Container, Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypedDict, Unpack

from orchestrator.authoring import current
from orchestrator.authoring.attributes import overridable_property, unsupported_attributes
from orchestrator.authoring.exceptions import AirflowException, AirflowSkipException
from orchestrator.operators.python import other_interpreter_main as program
from orchestrator.operators.python.operators import PythonOperator, PythonOperatorKeywords
from orchestrator.operators.subprocess_hook import SubprocessHook, describe_exit, exit_codes

_SERIALIZERS = ("pickle", "cloudpickle", "dill")
# The parts of the context that are data. The others need this process.
_PORTABLE_KEYS = (
    *("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz", "run_id", "params"),
    *("next_ds", "next_ds_nodash", "prev_ds", "prev_ds_nodash", "task_instance_key_str"),
    *("tomorrow_ds", "tomorrow_ds_nodash", "yesterday_ds", "yesterday_ds_nodash", "test_mode"),
    *("logical_date", "data_interval_start", "data_interval_end", "expanded_ti_count"),
    "templates_dict",
    *("execution_date", "next_execution_date", "prev_execution_date", "task_reschedule_count"),
    *("prev_data_interval_start_success", "prev_data_interval_end_success"),
    *("prev_start_date_success", "prev_end_date_success", "prev_execution_date_success"),
)
_RUN_FIELDS = (
    *("dag_id", "run_id", "run_type", "conf", "logical_date", "start_date"),
    *("data_interval_start", "data_interval_end", "run_after"),
)


@unsupported_attributes(
    "task",
    {
        "docs/operators.md lists what crosses over.": (
            "AIRFLOW_SERIALIZABLE_CONTEXT_KEYS BASE_SERIALIZABLE_CONTEXT_KEYS "
            "PENDULUM_SERIALIZABLE_CONTEXT_KEYS"
        )
    },
)
class OtherPythonKeywords(TypedDict, total=False):
    """The arguments that `OtherPythonOperator` adds, as type checkers see them."""

    serializer: str | None
    use_dill: bool
    string_args: Iterable[object] | None
    skip_on_exit_code: int | Container[int] | None
    env_vars: Mapping[str, str] | None
    inherit_env: bool
    expect_airflow: bool


class OtherPythonOperatorKeywords(PythonOperatorKeywords, OtherPythonKeywords):
    """All those of `OtherPythonOperator`."""

    python_callable: Callable[..., Any]


class OtherPythonOperator(PythonOperator):
    """The base of operators that call their function in another Python.

    `expect_airflow` only silences a warning in Airflow, so it has nothing to do here.
    """

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        serializer: str | None = None,
        use_dill: bool = False,
        string_args: Iterable[object] | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        expect_airflow: bool = True,
        **kwargs: Unpack[PythonOperatorKeywords],
    ) -> None:
        _check_function(python_callable)
        super().__init__(python_callable=python_callable, **kwargs)
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in _SERIALIZERS:
            raise ValueError(f"serializer must be one of {_SERIALIZERS}, not {serializer!r}.")
        self.string_args = string_args or []
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)
        self.env_vars = env_vars
        self.inherit_env = inherit_env
        self.expect_airflow = expect_airflow

    @overridable_property
    def pickling_library(self) -> Any:
        return import_module(self._usable_serializer)

    def get_python_source(self) -> str:
        return _bare_source(self.python_callable).lstrip("\n")

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        offered = {**_portable_context(context), **self.op_kwargs}
        self._refuse_live_objects(offered, context)
        return super().determine_kwargs(offered)

    def _refuse_live_objects(self, offered: Mapping[str, Any], context: Mapping[str, Any]) -> None:
        parameters = list(inspect.signature(self.python_callable).parameters.values())
        for parameter in parameters[len(self.op_args) :]:
            name, is_needed = parameter.name, parameter.default is parameter.empty
            if is_needed and name in context and name not in offered:
                raise AirflowException(
                    f"{name!r} cannot be passed to another Python. Pass the values that the "
                    "function needs as templates in op_kwargs."
                )

    @property
    def _usable_serializer(self) -> str:
        """The serializer that was asked for if it is installed, or else pickle.

        Airflow comes with dill and we do not. Most values need only pickle.
        """
        return self.serializer if find_spec(self.serializer) else "pickle"

    def _call_in(self, python: Path) -> Any:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            self._write_call(folder)
            # A copy, because a script's own folder comes first among its imports.
            script = shutil.copy(program.__file__, folder / "call_task_function.py")
            inherited = os.environ if self.inherit_env else {}
            env = {"PYTHONUNBUFFERED": "1", **inherited, **(self.env_vars or {})}
            command = [str(python), str(script)]
            code, _ = SubprocessHook().run_command(command, env, cwd=str(Path.cwd()))
            if code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function {describe_exit(code)}, which skips.")
            return self._read_result(folder, code)

    def _write_call(self, folder: Path) -> None:
        attempt = current.attempt()
        call = {
            "name": self.python_callable.__code__.co_name,
            "file": self.python_callable.__code__.co_filename,
            "source": _bare_source(self.python_callable),
            "path": [attempt.source.root] if attempt else [],
            "string_args": _as_lines(self.string_args),
            "serializer": self._usable_serializer,
        }
        (folder / program.CALL).write_text(json.dumps(call))
        arguments = (list(self.op_args), self.op_kwargs)
        try:
            program.dump(arguments, folder / program.ARGUMENTS, self._usable_serializer)
        except Exception as error:
            hint = (
                "" if find_spec(self.serializer) else f" Install {self.serializer} on the worker."
            )
            raise AirflowException(
                f"The arguments cannot be passed to another Python: {error}.{hint}"
            ) from None

    def _read_result(self, folder: Path, code: int) -> Any:
        if (folder / program.ERROR).exists():
            raise AirflowException(json.loads((folder / program.ERROR).read_text()))
        if code:
            raise AirflowException(f"The function's Python {describe_exit(code)}.")
        if not (folder / program.RESULT).exists():
            return None
        try:
            return program.load(folder / program.RESULT)
        except Exception as error:
            raise AirflowException(
                f"The worker's Python cannot read the result: {error}. Return plain data."
            ) from None


def _check_function(function: object) -> None:
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        raise ValueError("Only a function written with `def` can run in another Python.")
    if inspect.isgeneratorfunction(function):
        raise ValueError("A function that runs in another Python cannot use `yield`.")
    if hasattr(function, "__wrapped__"):
        raise ValueError("A function that runs in another Python cannot have other decorators.")


def _bare_source(function: Callable[..., Any]) -> str:
    """A function's source without decorators, on the same lines as in its file, for tracebacks."""
    lines, first = inspect.getsourcelines(function)
    # As in Airflow, strings of several lines lose the function's indentation too.
    lines = [f"{line}\n" for line in textwrap.dedent("".join(lines)).split("\n")]
    opening = "if True:\n" if lines[0][0].isspace() else "\n"
    tree = ast.parse(opening + "".join(lines))
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
    skipped = next(node for node in ast.walk(tree) if isinstance(node, kinds)).lineno - 2
    before = first + skipped - 1
    return ("\n" * (before - 1) + opening if before else "") + "".join(lines[skipped:])


def _as_lines(arguments: Iterable[object]) -> list[str]:
    """Turn `string_args` into stripped lines, as Airflow does by passing them in a file."""
    return [line.strip() for line in io.StringIO("\n".join(map(str, arguments)), newline=None)]


def _portable_context(context: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of the context that are plain data, and so can go to another Python."""
    portable = {key: context[key] for key in _PORTABLE_KEYS if key in context}
    if run := context.get("dag_run"):
        portable["dag_run"] = SimpleNamespace(**{name: getattr(run, name) for name in _RUN_FIELDS})
    return portable
