"""What a module that LOGGING_CONFIG_CLASS names is written with.

Only its `REMOTE_TASK_LOG` has an effect, but the lines around that must run too.
"""

from typing import Any

from orchestrator.authoring.config.airflow_conf import conf

BASE_LOG_FOLDER = conf.get("logging", "base_log_folder", fallback="logs")
LOG_LEVEL = conf.get("logging", "logging_level", fallback="INFO").upper()
LOG_FORMAT = conf.get("logging", "log_format", fallback="%(message)s")
REMOTE_TASK_LOG = DEFAULT_REMOTE_CONN_ID = None

DEFAULT_LOGGING_CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        name: {"format": LOG_FORMAT} for name in ("airflow", "airflow_coloured", "source_processor")
    },
    "filters": {name: {} for name in ("mask_secrets", "mask_secrets_core")},
    "handlers": {
        name: {"class": "logging.StreamHandler", "formatter": "airflow", "filters": []}
        for name in ("console", "task", "processor", "processor_to_stdout")
    },
    "loggers": {
        name: {"handlers": [], "level": LOG_LEVEL, "filters": [], "propagate": True}
        for name in ("airflow.task", "airflow.processor", "flask_appbuilder")
    },
    "root": {"handlers": ["console"], "level": LOG_LEVEL, "filters": []},
}


class RemoteLogIO:
    """A base for a store of logs, which has `upload(path, ti)` and `read(relative_path, ti)`."""

    processors: tuple[Any, ...] = ()
