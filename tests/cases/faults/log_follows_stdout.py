"""Log records go to the task's log, wherever the task has pointed sys.stdout."""

import contextlib
import io
import logging
from datetime import datetime

from airflow import DAG
from airflow.decorators import task

log = logging.getLogger(__name__)


class ToLogger:
    def __init__(self):
        self.lines = 0

    def write(self, text):
        if text.strip():
            self.lines += 1
            log.info(text.rstrip())

    def flush(self):
        pass


with DAG("log_follows_stdout", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def capture():
        with contextlib.redirect_stdout(io.StringIO()) as report:
            print("id,total")
            log.info("one row to go")
            print("1,20")
        assert report.getvalue() == "id,total\n1,20\n", report.getvalue()

    @task
    def to_logger():
        with contextlib.redirect_stdout(ToLogger()) as stream:
            print("progress of a chatty library")
        assert stream.lines == 1, stream.lines

    capture()
    to_logger()
