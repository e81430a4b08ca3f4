"""A store of a team's own: the folder that LOG_STORE names."""

import os
import shutil
from pathlib import Path

LOGGING_CONFIG = {"version": 1}


class FolderLogs:
    processors = ()

    def upload(self, path, ti):
        name = Path(path).relative_to(os.environ["AIRFLOW__LOGGING__BASE_LOG_FOLDER"])
        (target := Path(os.environ["LOG_STORE"], name)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)

    def read(self, relative_path, ti):
        return [relative_path], [Path(os.environ["LOG_STORE"], relative_path).read_text()]


REMOTE_TASK_LOG = FolderLogs()
