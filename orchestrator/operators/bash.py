"""Bash commands: as an operator, as `@task.bash` and as a sensor."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from orchestrator.authoring import current
from orchestrator.authoring.attributes import INTERNAL, unsupported_attributes
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
)
from orchestrator.authoring.sentinel import SET_DURING_EXECUTION
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.config import settings
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.wording import COLOUR_CODE, shortened
from orchestrator.operators.python.decorated import DecoratedOperator
from orchestrator.operators.sensors.base import BuiltInSensor, BuiltInSensorKeywords
from orchestrator.operators.subprocess_hook import (
    LONGEST_LAST_LINE,
    SubprocessHook,
    SubprocessResult,
    describe_exit,
    exit_codes,
    os_bytes,
)

_LONGEST_ARGUMENT = 100_000  # Linux refuses one of 128 KiB
_QUOTED_CHARS = 300
_ALWAYS_PASSED_ON = ("AIRFLOW_CTX_", settings.TASK.name)


def _unchanged(line: str) -> str:
    return line


@unsupported_attributes("BashOperator", {INTERNAL: "refresh_bash_command"})
class BashOperator(BaseOperator):
    """Runs a Bash command or script. Its last line of output is the task's result."""

    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_ext: Sequence[str] = (".sh", ".bash")

    def __init__(
        self,
        *,
        bash_command: str,
        env: Mapping[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        skip_exit_code: int | None = None,
        cwd: str | os.PathLike[str] | None = None,
        output_processor: Callable[[str], Any] | None = None,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = self._as_written = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = exit_codes(
            skip_on_exit_code if skip_exit_code is None else skip_exit_code
        )
        self.cwd = cwd
        self.output_processor = output_processor or _unchanged

    @cached_property
    def subprocess_hook(self) -> SubprocessHook:
        return SubprocessHook()

    def get_env(self, context: Context) -> dict[str, str]:
        inherited = os.environ if self.env is None or self.append_env else {}
        about_the_task = {k: v for k, v in os.environ.items() if k.startswith(_ALWAYS_PASSED_ON)}
        return {**inherited, **(self.env or {}), **about_the_task}

    def execute(self, context: Context) -> Any:
        if self.cwd is not None and not Path(self.cwd).is_dir():
            raise AirflowException(f"The cwd {str(self.cwd)!r} is not a folder on this worker.")
        name = self._as_written
        is_script = isinstance(name, str) and name.endswith(tuple(BashOperator.template_ext))
        code, line = _run_bash(
            self.subprocess_hook,
            self.bash_command,
            self.get_env(context),
            self.output_encoding,
            self.cwd,
            # Scripts tell the two apart by $0 and BASH_SOURCE.
            as_file=is_script and current.dialect() is Dialect.AIRFLOW_2,
        )
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The Bash command {describe_exit(code)}, which skips.")
        if code:
            failure = AirflowException(f"The Bash command {describe_exit(code)}.")
            # Not in the message, which callbacks pass on with no secret masked.
            if said := re.sub(COLOUR_CODE, "", line or "").strip():
                failure.add_note(f"Its last line: {shortened(said, _QUOTED_CHARS)}")
            raise failure
        if line is not None:
            return (self.output_processor or _unchanged)(line)
        too_long = f"The last line of output has more than {LONGEST_LAST_LINE:,} characters"
        if self.output_processor not in (None, _unchanged):
            raise AirflowException(f"{too_long}, which is the limit for output_processor.")
        self.log.warning("%s, so it is not pushed to XCom.", too_long)
        return None

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()


class BashTask(DecoratedOperator, BashOperator):
    """The operator behind `@task.bash`: it runs the command that a function returns."""

    custom_operator_name = "@task.bash"
    _has_one_output = True
    template_fields: Sequence[str] = ("op_args", "op_kwargs", "env", "cwd")
    # Only the command may name a template file. An argument such as "run.sh" is just text.
    template_ext: Sequence[str] = ()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "bash_command": SET_DURING_EXECUTION})

    def execute(self, context: Context) -> Any:
        command = self.call(context)
        if not (isinstance(command, str) and command.strip()):
            raise TypeError(f"A @task.bash function must return a command, not {command!r}.")
        self.template_ext, self._as_written = BashOperator.template_ext, command
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


class BashSensor(BuiltInSensor):
    """Waits until a Bash command exits with code 0."""

    template_fields: Sequence[str] = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Unpack[BuiltInSensorKeywords],
    ) -> None:
        kwargs.setdefault("deferrable", False)
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.output_encoding = output_encoding
        self.retry_exit_code = retry_exit_code

    def poke(self, context: Context) -> bool:
        code, _ = _run_bash(SubprocessHook(), self.bash_command, self.env, self.output_encoding)
        if code and self.retry_exit_code not in (None, code):
            raise AirflowFailException(f"The Bash command {describe_exit(code)}.")
        return code == 0

    def _calls_user_code(self) -> bool:
        """Count the command as user code: it may keep what it has seen on this worker's disk."""
        return True


def _run_bash(
    hook: SubprocessHook,
    command: object,
    env: Mapping[str, object] | None,
    encoding: str,
    cwd: str | os.PathLike[str] | None = None,
    *,
    as_file: bool = False,
) -> SubprocessResult:
    """Run a command with `bash -c`, or from a temporary file if asked to or if it is too long."""
    if not isinstance(command, str):
        raise TypeError(f"bash_command must be text, not {type(command).__name__}.")
    hook.log.info("Running: %s", command)
    bash = shutil.which("bash") or "bash"
    for name in (name for name, value in (env or {}).items() if value is None):
        raise TypeError(f"env gives None for {name}. Give it text, or leave it out.")
    variables = None if env is None else {name: str(value) for name, value in env.items()}
    script = os_bytes(command)
    if not as_file and len(script) <= _LONGEST_ARGUMENT:
        return hook.run_command([bash, "-c", command], variables, encoding, cwd)
    with ExitStack() as stack:
        cwd = cwd or stack.enter_context(tempfile.TemporaryDirectory())
        folder = cwd if as_file and os.access(cwd, os.W_OK) else None
        file = stack.enter_context(tempfile.NamedTemporaryFile(suffix=".sh", dir=folder))
        file.write(script)
        file.flush()
        return hook.run_command([bash, file.name], variables, encoding, cwd)
