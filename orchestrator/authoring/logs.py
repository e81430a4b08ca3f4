"""`self.log`, for operators, hooks and whatever else wants one."""

import logging
from typing import Any


class LoggingMixin:
    logger_name: str | None = None

    def __init__(self, context: Any = None) -> None:
        pass

    @property
    def log(self) -> logging.Logger:
        own: logging.Logger | None = vars(self).get("_log")
        return own or logging.getLogger(f"airflow.task.{self.logger_name or type(self).__name__}")

    @log.setter
    def log(self, logger: logging.Logger) -> None:
        self._log = logger

    @classmethod
    def logger(cls) -> logging.Logger:
        return logging.getLogger(f"airflow.task.{cls.__name__}")


task_log = logging.getLogger("airflow.task")
