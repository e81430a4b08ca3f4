"""A store of a team's own: the folder that LOG_STORE names."""

import os
import shutil
from copy import deepcopy
from pathlib import Path

from airflow.config_templates.airflow_local_settings import BASE_LOG_FOLDER, DEFAULT_LOGGING_CONFIG
from airflow.logging.remote import RemoteLogIO

LOGGING_CONFIG = deepcopy(DEFAULT_LOGGING_CONFIG)
LOGGING_CONFIG["loggers"]["airflow.task"]["level"] = "INFO"


class FolderLogs(RemoteLogIO):
    processors = ()

    def upload(self, path, ti):
        (target := Path(os.environ["LOG_STORE"], path)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(BASE_LOG_FOLDER, path), target)

    def read(self, relative_path, ti):
        return [relative_path], [Path(os.environ["LOG_STORE"], relative_path).read_text()]


REMOTE_TASK_LOG = FolderLogs()
