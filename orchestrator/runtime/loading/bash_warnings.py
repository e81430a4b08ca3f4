"""Warnings about Bash tasks that call Airflow's command line in a way that does not work here."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.operators.bash import BashOperator, BashSensor

_CALL = re.compile(
    r"""(?mx) (?: ^ | [;&|(`{] | \b(?:then|else|do|if|exec|time|xargs|timeout\ \w+)\s )
    [ \t]* (?:\w+=\S*[ \t]+)*  (?P<program> (?:[\w./~$-]*/)?airflow | python[\d.]*\ -m\ airflow )
    (?P<words> (?:[ \t]+[a-z][\w-]*){1,2} )"""
)


def airflow_calls(dag: DAG, file: str) -> Iterator[LoadWarning]:
    """One warning for each call of `airflow` in a Bash task that would not work."""
    for task in dag.tasks:
        if issubclass(task.operator_class, BashOperator | BashSensor):
            arguments = getattr(task, "partial_kwargs", None) or vars(task)
            calls = (call for text in _scripts(task, arguments) for call in _CALL.finditer(text))
            for message in dict.fromkeys(filter(None, (_fault(c, arguments) for c in calls))):
                yield LoadWarning(
                    "airflow-command", message, file, task._line, dag.dag_id, task.task_id
                )


def _scripts(task: BaseOperator, arguments: Mapping[str, Any]) -> Iterator[str]:
    """The command, the script file that it names, or the text in a `@task.bash` function."""
    code = getattr(arguments.get("python_callable"), "__code__", None)
    doc = arguments["python_callable"].__doc__ if code else None
    for text in (arguments.get("bash_command"), *(code.co_consts if code else _mapped_over(task))):
        if isinstance(text, str) and text != doc:
            yield text
            if text.endswith(tuple(BashOperator.template_ext)) and "\n" not in text:
                folders = (task.dag.folder, *(task.dag.template_searchpath or ()))
                yield from filter(None, (_read(Path(folder, text)) for folder in folders))


def _mapped_over(task: BaseOperator) -> Iterator[object]:
    for source in task._expansion.sources if task._expansion else ():
        for item in source if isinstance(source, list | tuple) else ():
            yield item.get("bash_command") if isinstance(item, dict) else item


def _read(script: Path) -> str | None:
    try:
        return script.read_text(errors="replace")
    except (OSError, ValueError):  # a command that only ends like a file's name
        return None


def _fault(call: re.Match[str], arguments: Mapping[str, Any]) -> str | None:
    """Why a call of `airflow` would not work, or None if it would."""
    from orchestrator.runtime.airflow_command import refusal_of

    if refusal := refusal_of(call["words"].split()):
        return refusal
    if call["program"] != "airflow":
        return f"`{call['program']}` does not reach this cluster. Write just `airflow`."
    if arguments.get("env") is not None and not arguments.get("append_env"):
        return "`airflow` needs the task's environment, which `env` replaces. Add append_env=True."
    return None
