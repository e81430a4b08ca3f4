"""Waiting for a file on the worker's disk."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from orchestrator.authoring.config.connections import BaseHook
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.operators.sensors.base import BuiltInSensor, BuiltInSensorKeywords


class FSHook(BaseHook):
    """Gives the folder that a connection's extra names as `path`."""

    conn_name_attr = "fs_conn_id"
    default_conn_name = "fs_default"
    conn_type = "fs"

    def __init__(self, fs_conn_id: str = default_conn_name, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn = self.get_connection(fs_conn_id)
        self.basepath: str = self.conn.extra_dejson.get("path", "")

    def get_conn(self) -> None:
        """Do nothing, as a folder needs no opening."""

    def get_path(self) -> str:
        return self.basepath

    def test_connection(self) -> tuple[bool, str]:
        if not (path := self.get_path()):
            return False, "Its extra names no `path`."
        exists = Path(path).exists()
        return exists, f"The path {path} {'exists' if exists else 'does not exist'}."


class FileSensor(BuiltInSensor):
    """Waits for a file that matches the glob `filepath`, or for one below a matching folder."""

    template_fields: Sequence[str] = ("filepath", "fs_conn_id")

    def __init__(
        self,
        *,
        filepath: str,
        fs_conn_id: str = FSHook.default_conn_name,
        recursive: bool = False,
        **kwargs: Unpack[BuiltInSensorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.filepath = filepath
        self.fs_conn_id = fs_conn_id
        self.recursive = recursive

    @property
    def path(self) -> str:
        return str(Path(FSHook(self.fs_conn_id).get_path(), self.filepath))

    def poke(self, context: Context) -> bool:
        pattern = self.path
        self.log.info("Looking for %s", pattern)
        return matches_a_file(pattern, self.recursive)

    def execute_complete(self, context: Context, event: Any = None) -> None:
        if not event:
            raise AirflowException(f"The trigger did not find {self.filepath}.")


def matches_a_file(pattern: str, recursive: bool) -> bool:
    matches = glob.iglob(pattern, recursive=recursive)  # noqa: PTH207 (it is absolute)
    return any(_holds_a_file(match) for match in matches)


def _holds_a_file(path: str) -> bool:
    return Path(path).is_file() or any(files for _, _, files in os.walk(path))
